// A tier's chunk is its encoded points one after another. Packed, it has each number's series over all its points
// instead, which is a third smaller, since a number changes little from one point to the next.
import { MINUTE_MS } from '../../../common/units.js';
import { observe } from '../buckets/statistics.js';
import { BitReader, BitWriter } from './bits.js';
import { MAX_SERIES_LENGTH, readSeries, unknownSeries, writeSeries } from './series.js';
import { decodePoints, type TierPoint } from './tiers.js';

/** No point begins so. Release 0.1.0 reads it as an impossible number of rows, and fails rather than misread. */
const MARKER = Buffer.alloc(9, 0xff);
const COUNT_ORDER = 3;
/** Differences of larger numbers would not be exact. */
const LARGEST = 2 ** 50;

const writer = new BitWriter();

/** Gives the chunk as it is if packing would change a number. */
export function packChunk(chunk: Buffer): Buffer {
  const points = decodePoints(chunk);
  const isExact = (row: number[]): boolean => row.every((value) => Math.abs(value) < LARGEST);
  if (points.length > MAX_SERIES_LENGTH || !points.every(({ rows }) => rows.every(isExact))) return chunk;

  const series = unknownSeries(points.length);
  /** Gives the largest value. */
  const write = (read: (point: TierPoint) => number): number => {
    let largest = 0;
    points.forEach((point, at) => (largest = Math.max(largest, (series[at] = read(point)))));
    writeSeries(writer, series, 0, points.length);
    return largest;
  };
  writer.coded(points.length, COUNT_ORDER);
  write(({ timeMs }) => timeMs / MINUTE_MS);
  const entities = write(({ rows }) => rows.length);
  for (let entity = 0; entity < entities; entity++) {
    const width = write(({ rows }) => rows[entity]?.length ?? 0);
    for (let at = 0; at < width; at += 4) {
      const of = ({ rows }: TierPoint, part: number): number => rows[entity]?.[at + part] ?? 0;
      if (write((point) => of(point, 0)) === 0) continue;
      // The maximum and the sum are written as what they have above the least that they could be.
      write((point) => of(point, 1));
      write((point) => of(point, 2) - of(point, 1));
      write((point) => of(point, 3) - of(point, 0) * of(point, 1));
    }
  }
  return Buffer.concat([MARKER, writer.take()]);
}

/** Packed or not. */
export function decodeChunk(chunk: Buffer): TierPoint[] {
  if (!chunk.subarray(0, MARKER.length).equals(MARKER)) return decodePoints(chunk);
  const reader = new BitReader(chunk.subarray(MARKER.length));
  const series = unknownSeries(reader.coded(COUNT_ORDER));
  const read = (): number[] => {
    readSeries(reader, series, 0, series.length);
    return series.slice();
  };
  const points = read().map((minutes): TierPoint => ({ timeMs: minutes * MINUTE_MS, rows: [] }));
  const entities = read();
  for (let entity = 0; entity < Math.max(...entities); entity++) {
    const widths = read();
    const rows = widths.map((width) => new Array<number>(width).fill(0));
    for (let at = 0; at < Math.max(...widths); at += 4) {
      const counts = read();
      if (Math.max(...counts) === 0) continue;
      const [mins, ranges, excesses] = [read(), read(), read()];
      rows.forEach((row, point) => {
        const [count, min] = [counts[point]!, mins[point]!];
        if (count > 0) observe(row, at / 4, count, min, min + ranges[point]!, min * count + excesses[point]!);
      });
    }
    points.forEach((point, at) => entity < entities[at]! && point.rows.push(rows[at]!));
  }
  return points;
}
