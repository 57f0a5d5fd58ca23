// A short series of integers, as raw blocks and the tiers' chunks both store theirs. NaN is unknown.
import { bestOrder, bitLength, type BitReader, type BitWriter, unzigzag, zigzag } from './bits.js';

export const MAX_SERIES_LENGTH = 32;

/** How a series is written, in two bits. Many are constant. */
enum Coding {
  Unknown,
  Constant,
  /** The first value, then the differences from each to the next. */
  Differences,
  /** A bit for each value that says whether it is known, then the known values as above. */
  WithGaps,
}

const FIRST_VALUE_ORDER = 12;
const ORDER_BITS = 6;

const known = new Float64Array(MAX_SERIES_LENGTH);
const countsByLength = new Uint8Array(66);

export function unknownSeries(length: number): number[] {
  return new Array<number>(length).fill(NaN);
}

export function writeSeries(writer: BitWriter, values: readonly number[], start: number, count: number): void {
  let [knownCount, constant] = [0, true];
  for (let at = start; at < start + count; at++) {
    const value = values[at]!;
    if (!Number.isNaN(value)) known[knownCount++] = value;
    constant &&= value === known[0];
  }
  if (knownCount === 0) return writer.bits(Coding.Unknown, 2);
  writer.bits(constant ? Coding.Constant : knownCount === count ? Coding.Differences : Coding.WithGaps, 2);
  for (let at = start; knownCount < count && at < start + count; at++) writer.bits(Number.isNaN(values[at]) ? 0 : 1, 1);
  writer.coded(zigzag(known[0]!), FIRST_VALUE_ORDER);
  if (constant) return;

  countsByLength.fill(0);
  for (let at = knownCount - 1; at > 0; at--)
    countsByLength[bitLength((known[at] = zigzag(known[at]! - known[at - 1]!)))]!++;
  const order = bestOrder(countsByLength, knownCount - 1);
  writer.bits(order, ORDER_BITS);
  for (let at = 1; at < knownCount; at++) writer.coded(known[at]!, order);
}

/** It leaves the values of a wholly unknown series as they are. */
export function readSeries(reader: BitReader, values: number[], start: number, count: number): void {
  const coding: Coding = reader.bits(2);
  if (coding === Coding.Unknown) return;
  for (let at = start; at < start + count; at++)
    values[at] = coding === Coding.WithGaps && reader.bits(1) === 0 ? NaN : 0;
  let value = unzigzag(reader.coded(FIRST_VALUE_ORDER));
  if (coding === Coding.Constant) return void values.fill(value, start, start + count);
  const order = reader.bits(ORDER_BITS);
  for (let at = start, first = true; at < start + count; at++) {
    if (Number.isNaN(values[at])) continue;
    values[at] = first ? value : (value += unzigzag(reader.coded(order)));
    first = false;
  }
}
