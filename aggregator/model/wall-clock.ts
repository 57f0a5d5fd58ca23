import { momentsShowing, namedZone, type Zone } from '../../common/formats/time-zone.js';
import { DAY_MS, floorTo, SECOND_MS } from '../../common/units.js';

const zones = new Map<string, Zone>();

function zoneOf(timeZone: string): Zone {
  if (!zones.has(timeZone)) zones.set(timeZone, namedZone(timeZone));
  return zones.get(timeZone)!;
}

function offsetMs(timeZone: string, atMs: number): number {
  return zoneOf(timeZone).offsetMs(atMs);
}

export function checkTimeZone(text: string): string {
  zoneOf(text.trim());
  return text.trim();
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
  const [first] = momentsShowing(wallMs, zoneOf(timeZone));
  if (first !== undefined) return first;
  const byOffsetAt = (atMs: number): number => wallMs - offsetMs(timeZone, atMs);
  return transitionMs(timeZone, byOffsetAt(wallMs + DAY_MS), byOffsetAt(wallMs - DAY_MS));
}
