import { DAY_MS, HOUR_MS, MINUTE_MS } from '../../common/units.js';

export interface Span {
  sinceMs: number;
  untilMs: number;
}

export const PRESETS = [
  { key: '15m', label: 'Last 15 minutes', ms: 15 * MINUTE_MS },
  { key: '1h', label: 'Last hour', ms: HOUR_MS },
  { key: '6h', label: 'Last 6 hours', ms: 6 * HOUR_MS },
  { key: '24h', label: 'Last 24 hours', ms: DAY_MS },
  { key: '7d', label: 'Last 7 days', ms: 7 * DAY_MS },
  { key: '30d', label: 'Last 30 days', ms: 30 * DAY_MS },
  { key: '90d', label: 'Last 90 days', ms: 90 * DAY_MS },
] as const;

export type PresetKey = (typeof PRESETS)[number]['key'];

/** The picker's choice: a length that ends now, or two fixed times. */
export interface Range {
  key: string;
  fixed: boolean;
  lengthMs: number;
  at(nowMs: number): Span;
}

/** A range that makes no sense gives way to the page's own. */
export function readRange(params: URLSearchParams, fallback: PresetKey): Range {
  const [sinceMs, untilMs] = ['from', 'to'].map((name) => Number(/^\d{1,13}$/.exec(params.get(name) ?? '')?.[0]));
  if (sinceMs! < untilMs!) {
    const span = { sinceMs: sinceMs!, untilMs: untilMs! };
    return { key: `${sinceMs}-${untilMs}`, fixed: true, lengthMs: span.untilMs - span.sinceMs, at: () => span };
  }
  const preset = (key: string | null): (typeof PRESETS)[number] | undefined => PRESETS.find((one) => one.key === key);
  const { key, ms } = preset(params.get('range')) ?? preset(fallback)!;
  return { key, fixed: false, lengthMs: ms, at: (nowMs) => ({ sinceMs: nowMs - ms, untilMs: nowMs }) };
}
