import { floorTo, HOUR_MS, MINUTE_MS } from '../../../common/units.js';
import { emptyStatistics, observe, widenStatistics } from '../buckets/statistics.js';
import { bitLength, BitReader, BitWriter, unzigzag, zigzag } from './bits.js';

export const TIERS = [
  { name: '5m', stepMs: 5 * MINUTE_MS, key: 'tier-5m' },
  { name: '1h', stepMs: HOUR_MS, key: 'tier-1h' },
] as const;

/** Points are stored this many to a member, because a member costs Redis about 100 bytes by itself. */
const CHUNK_POINTS = 12;

/** The statistics of the reports that end in one step, by entity. An entity with none has an empty row. */
export interface TierPoint {
  timeMs: number;
  rows: number[][];
}

/** What of a tier is not yet in its sorted set. */
export interface TierState {
  open?: TierPoint;
  /** Closed points, encoded, that do not fill a chunk yet. */
  closed: Uint8Array[];
}

export interface Chunk {
  lastPointMs: number;
  bytes: Buffer;
}

/** The start of the step that a report ends in. */
export function stepOf(toMs: number, stepMs: number): number {
  return floorTo(toMs - 1, stepMs);
}

/** Moves a tier on to the step that a report ends in. Gives a chunk if that completes one. */
export function advanceTier(state: TierState, stepMs: number, toMs: number): Chunk | undefined {
  const timeMs = stepOf(toMs, stepMs);
  const { open } = state;
  if (open?.timeMs === timeMs) return undefined;
  state.open = { timeMs, rows: [] };
  if (!open || state.closed.push(encodePoint(open)) < CHUNK_POINTS) return undefined;
  return { lastPointMs: open.timeMs, bytes: Buffer.concat(state.closed.splice(0)) };
}

/** Some consecutive reports of a block: `count` values from `first` on in each column. Columns lie `stride` apart. */
export interface ReportRun {
  first: number;
  count: number;
  stride: number;
}

/** Takes in the columns that have these ids, which are in rising order. */
export function observeInTier(
  point: TierPoint,
  entity: number,
  values: readonly number[],
  { first, count, stride }: ReportRun,
  ids: number[],
): void {
  while (point.rows.length <= entity) point.rows.push([]);
  const row = point.rows[entity]!;
  ids.forEach((id, index) => {
    let [known, min, max, sum] = [0, Infinity, -Infinity, 0];
    for (let at = id * stride + first, end = at + count; at < end; at++) {
      const value = values[at]!;
      if (Number.isNaN(value)) continue;
      known++;
      min = Math.min(min, value);
      max = Math.max(max, value);
      sum += value;
    }
    // A row always has the first ids, since version 0.1.0 may write to it too. A later one takes room only if it is given.
    if (known > 0 || id === index) widenStatistics(row, id + 1);
    observe(row, id, known, min, max, sum);
  });
}

export function pointsOf({ open, closed }: TierState): TierPoint[] {
  return [...decodePoints(Buffer.concat(closed)), ...(open ? [open] : [])];
}

/** A tier as it was at `lastMs`, given the points of its stored chunks from that time's point on. */
export function rewindTier(state: TierState, stored: TierPoint[], lastMs: number): TierState {
  const points = [...stored, ...pointsOf(state)].filter(({ timeMs }) => timeMs < lastMs);
  const open = points.pop();
  return { open, closed: points.map(encodePoint) };
}

const COUNT_ORDER = 3;
const MINIMUM_ORDER = 11;
const RANGE_ORDER = 5;
const MINUTES_BITS = 32;

const writer = new BitWriter();

function encodePoint({ timeMs, rows }: TierPoint): Buffer {
  writer.bits(timeMs / MINUTE_MS, MINUTES_BITS);
  writer.coded(rows.length, COUNT_ORDER);
  let lastCount = 0;
  for (const row of rows) {
    writer.coded(row.length / 4, COUNT_ORDER);
    for (let at = 0; at < row.length; at += 4) {
      const [count, min, max, sum] = [row[at]!, row[at + 1]!, row[at + 2]!, row[at + 3]!];
      writer.coded(zigzag(count - lastCount), 0);
      lastCount = count;
      if (count === 0) continue;
      writer.coded(zigzag(min), MINIMUM_ORDER);
      writer.coded(max - min, RANGE_ORDER);
      if (max > min) writer.coded(Math.max(0, sum - min * count), sumOrder(count, max - min));
    }
  }
  return writer.take();
}

/** What a sum has above its count times the minimum is less than the count times the range. */
function sumOrder(count: number, range: number): number {
  return bitLength(count * range) - 1;
}

export function decodePoints(bytes: Buffer): TierPoint[] {
  const reader = new BitReader(bytes);
  let count = 0;
  const readRow = (): number[] => {
    const row = emptyStatistics(reader.coded(COUNT_ORDER));
    for (let column = 0; column < row.length / 4; column++) {
      count += unzigzag(reader.coded(0));
      if (count === 0) continue;
      const min = unzigzag(reader.coded(MINIMUM_ORDER));
      const range = reader.coded(RANGE_ORDER);
      observe(
        row,
        column,
        count,
        min,
        min + range,
        min * count + (range > 0 ? reader.coded(sumOrder(count, range)) : 0),
      );
    }
    return row;
  };
  const points: TierPoint[] = [];
  for (; !reader.done; count = 0) {
    const timeMs = reader.bits(MINUTES_BITS) * MINUTE_MS;
    points.push({ timeMs, rows: Array.from({ length: reader.coded(COUNT_ORDER) }, readRow) });
    reader.skipPadding();
  }
  return points;
}
