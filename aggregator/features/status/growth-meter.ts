import { DAY_MS, HOUR_MS, MINUTE_MS } from '../../../common/units.js';

const READING_EVERY_MS = MINUTE_MS;
const WINDOW_MS = 6 * HOUR_MS;
/** Over less, compaction's own rise and fall would pass for growth. */
const SHORTEST_WINDOW_MS = 30 * MINUTE_MS;

/** How fast Redis's memory has grown lately. Its times are the monotonic clock's. */
export class GrowthMeter {
  private readings: { atMs: number; bytes: number }[] = [];

  note(atMs: number, bytes: number): void {
    if (atMs - (this.readings.at(-1)?.atMs ?? -Infinity) < READING_EVERY_MS) return;
    this.readings = [...this.readings.filter((reading) => atMs - reading.atMs <= WINDOW_MS), { atMs, bytes }];
  }

  /** The median of the slopes over a quarter of the window, so that one jump, such as a restore, is not a trend. */
  bytesPerDay(): number | undefined {
    const { readings } = this;
    if (readings.length < 3 || readings.at(-1)!.atMs - readings[0]!.atMs < SHORTEST_WINDOW_MS) return undefined;
    const lag = Math.max(1, Math.floor(readings.length / 4));
    const slopes = readings
      .slice(lag)
      .map(({ atMs, bytes }, at) => (bytes - readings[at]!.bytes) / (atMs - readings[at]!.atMs));
    return Math.round(slopes.sort((a, b) => a - b)[slopes.length >> 1]! * DAY_MS);
  }
}
