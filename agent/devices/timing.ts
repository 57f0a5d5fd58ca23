import { setTimeout as sleep } from 'node:timers/promises';
import { MINUTE_MS, SECOND_MS } from '../../common/units.js';

/** How often a monitor reads what seldom changes. */
export const DETAILS_INTERVAL_MS = 5 * MINUTE_MS;

export interface Pace {
  intervalMs: number;
  /** How long one call of a tool may take. */
  timeoutMs: number;
  /** The same for the calls that may find the driver cold. */
  firstTimeoutMs: number;
}

/** A value with its own time, on the monotonic clock. */
export interface Timed<T> {
  value: T;
  atMs: number;
  /** How long the tool took to give it. */
  tookMs: number;
}

export function timed<T>(value: T, askedMs: number): Timed<T> {
  const atMs = performance.now();
  return { value, atMs, tookMs: Math.max(0, atMs - askedMs) };
}

/** The reading while it may pass for current: three intervals, and more for a tool that is slow but answering. */
export function ifFresh<T>(reading: Timed<T> | undefined, intervalMs: number): Timed<T> | undefined {
  if (!reading) return undefined;
  const limitMs = Math.max(3 * intervalMs, 5 * SECOND_MS) + 2 * reading.tookMs;
  return ageMs(reading) <= limitMs ? reading : undefined;
}

export function ageMs(reading: Timed<unknown>): number {
  return Math.round(performance.now() - reading.atMs);
}

/** Waits, and says whether to go on. */
export function rest(ms: number, signal: AbortSignal): Promise<boolean> {
  return sleep(Math.max(0, ms), true, { signal }).catch(() => false);
}
