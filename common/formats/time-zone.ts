import { invalid, quote } from '../errors.js';
import { MINUTE_MS } from '../units.js';

export interface Zone {
  /** Its IANA name. */
  name(): string;
  /** How far its clocks are ahead of UTC at a moment. */
  offsetMs(atMs: number): number;
}

/** It uses Intl only for the name, since loading Intl's data slows the start. */
export const LOCAL_ZONE: Zone = {
  name: () => Intl.DateTimeFormat().resolvedOptions().timeZone ?? 'UTC',
  offsetMs: (atMs) => -new Date(atMs).getTimezoneOffset() * MINUTE_MS,
};

export function namedZone(text: string): Zone {
  const timeZone = text.trim();
  if (/^(?!UTC|GMT)[A-Z]{3}$/i.test(timeZone)) {
    throw invalid(`${quote(text)} is an abbreviation, and zones share those; use a name such as Asia/Shanghai`);
  }
  let format: Intl.DateTimeFormat;
  try {
    format = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' });
  } catch {
    throw invalid(`${quote(text)} is not a time zone such as UTC, Europe/Berlin or Asia/Shanghai`);
  }
  return {
    name: () => format.resolvedOptions().timeZone,
    offsetMs: (atMs) => parseOffsetMs(/GMT(.*)$/.exec(format.format(atMs))![1]!),
  };
}

/** Reads +08:00, -0530 or +08. Anything else is UTC. */
export function parseOffsetMs(text: string): number {
  const [, sign, hours = 0, minutes = 0] = /^([+-])(\d\d):?(\d\d)?/.exec(text) ?? [];
  return (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * MINUTE_MS;
}

export function formatOffset(offsetMs: number): string {
  return `${offsetMs < 0 ? '-' : '+'}${new Date(Math.abs(offsetMs)).toISOString().slice(11, 16)}`;
}

/** As the zone's clocks show it: 2026-11-01 03:12:00. */
export function formatTime(atMs: number, zone: Zone): string {
  return new Date(atMs + zone.offsetMs(atMs)).toISOString().slice(0, 19).replace('T', ' ');
}

export function formatTimeWithZone(atMs: number, zone: Zone): string {
  const offsetMs = zone.offsetMs(atMs);
  return `${formatTime(atMs, zone)} ${offsetMs === 0 ? 'UTC' : formatOffset(offsetMs)}`;
}
