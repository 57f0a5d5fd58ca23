import { invalid, quote } from '../../common/errors.js';
import { DAY_MS, floorTo, SECOND_MS } from '../../common/units.js';

const formats = new Map<string, Intl.DateTimeFormat>();

function offsetMs(timeZone: string, atMs: number): number {
  if (timeZone === 'UTC') return 0;
  let format = formats.get(timeZone);
  if (!format)
    formats.set(timeZone, (format = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' })));
  const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d\d):(\d\d)/.exec(format.format(atMs)) ?? [];
  return (sign === '-' ? -1 : 1) * (Number(hours) * 3600 + Number(minutes) * 60) * SECOND_MS;
}

export function checkTimeZone(text: string): string {
  const timeZone = text.trim();
  if (/^(?!UTC|GMT)[A-Z]{3}$/i.test(timeZone)) {
    throw invalid(`${quote(text)} is an abbreviation, and zones share those; use a name such as Asia/Shanghai`);
  }
  try {
    offsetMs(timeZone, 0);
  } catch {
    throw invalid(`${quote(text)} is not a time zone such as UTC, Europe/Berlin or Asia/Shanghai`);
  }
  return timeZone;
}

/** The first second in (fromMs, toMs] with the offset of `toMs`, given that it changes once between them. */
function transitionMs(timeZone: string, fromMs: number, toMs: number): number {
  const after = offsetMs(timeZone, toMs);
  let [low, high] = [fromMs, toMs];
  while (high - low > SECOND_MS) {
    const middle = floorTo((low + high) / 2, SECOND_MS);
    if (offsetMs(timeZone, middle) === after) high = middle;
    else low = middle;
  }
  return high;
}

/**
 * The latest time, in whole seconds, that the zone's clocks have shown by a moment, written as if it were UTC.
 * Unlike the clocks it never goes back: it stands still through a repeated hour, so nothing falls due twice.
 */
export function wallClockAt(timeZone: string, atMs: number): number {
  const secondMs = floorTo(atMs, SECOND_MS);
  const [before, now] = [offsetMs(timeZone, secondMs - DAY_MS), offsetMs(timeZone, secondMs)];
  if (before <= now) return secondMs + now;
  return Math.max(secondMs + now, transitionMs(timeZone, secondMs - DAY_MS, secondMs) - SECOND_MS + before);
}

/** The first moment at which the zone's clocks show a time. For one that they skip, the moment that they jump. */
export function momentOf(timeZone: string, wallMs: number): number {
  const candidates = [wallMs - DAY_MS, wallMs + DAY_MS].map((atMs) => wallMs - offsetMs(timeZone, atMs));
  const exact = candidates.filter((atMs) => atMs + offsetMs(timeZone, atMs) === wallMs);
  if (exact.length > 0) return Math.min(...exact);
  return transitionMs(timeZone, Math.min(...candidates), Math.max(...candidates));
}
