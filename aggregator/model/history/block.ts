import { bestOrder, bitLength, BitReader, BitWriter, unzigzag, zigzag } from './bits.js';

/** About five minutes at the default interval. */
export const BLOCK_REPORTS = 32;

/** The node itself, one of its devices by its number in the node's list of them, or an allocation by its id. */
export type Entity = number | string;
export const NODE_ENTITY = 0;

/** Raw history of some consecutive reports of one node. */
export interface Block {
  spans: { fromMs: number; toMs: number }[];
  /** For each entity its columns one after another, BLOCK_REPORTS values each, in whole steps. NaN is unknown. */
  values: Map<Entity, Float64Array>;
}

export function emptyBlock(): Block {
  return { spans: [], values: new Map() };
}

export function valuesOf(block: Block, entity: Entity, columns: number): Float64Array {
  let values = block.values.get(entity);
  if (!values) block.values.set(entity, (values = new Float64Array(columns * BLOCK_REPORTS).fill(NaN)));
  return values;
}

/** How a column is written, in two bits. Many are constant. */
enum Coding {
  Unknown,
  Constant,
  /** The first value, then the differences from each to the next. */
  Differences,
  /** A bit for each report that says whether it is known, then the known values as above. */
  WithGaps,
}

/** Orders for the numbers that are not differences. */
const COUNT_ORDER = 4;
const FIRST_VALUE_ORDER = 12;
const ORDER_BITS = 6;

const writer = new BitWriter();
const known = new Float64Array(BLOCK_REPORTS);
const countsByLength = new Uint8Array(66);

/** It begins with its times, which make it unique in a sorted set. */
export function encodeBlock({ spans, values }: Block): Buffer {
  const count = spans.length;
  writer.coded(count, COUNT_ORDER);
  const gapsMs = spans.map(({ fromMs }, at) => fromMs - (spans[at - 1]?.toMs ?? fromMs));
  writer.bits(spans[0]!.fromMs, 48);
  writeColumn(Float64Array.from(gapsMs), 0, count);
  writeColumn(
    Float64Array.from(spans, ({ fromMs, toMs }) => toMs - fromMs),
    0,
    count,
  );
  writer.coded(values.size, COUNT_ORDER);
  for (const [entity, columns] of values) {
    writer.coded(typeof entity === 'number' ? entity + 1 : 0, COUNT_ORDER);
    if (typeof entity === 'string') writeId(entity);
    writer.coded(columns.length / BLOCK_REPORTS, COUNT_ORDER);
    for (let start = 0; start < columns.length; start += BLOCK_REPORTS) writeColumn(columns, start, count);
  }
  return writer.take();
}

function writeId(id: string): void {
  const bytes = Buffer.from(id);
  writer.coded(bytes.length, COUNT_ORDER);
  for (const byte of bytes) writer.bits(byte, 8);
}

function writeColumn(values: Float64Array, start: number, count: number): void {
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

export function decodeBlock(bytes: Buffer): Block {
  const reader = new BitReader(bytes);
  const block = emptyBlock();
  const count = reader.coded(COUNT_ORDER);
  let toMs = reader.bits(48);
  const times = new Float64Array(2 * count);
  for (const start of [0, count]) readColumn(reader, times, start, count);
  for (let at = 0; at < count; at++) {
    const fromMs = toMs + times[at]!;
    block.spans.push({ fromMs, toMs: (toMs = fromMs + times[count + at]!) });
  }
  const readId = (): string =>
    Buffer.from(Array.from({ length: reader.coded(COUNT_ORDER) }, () => reader.bits(8))).toString();
  for (let left = reader.coded(COUNT_ORDER); left > 0; left--) {
    const code = reader.coded(COUNT_ORDER);
    const values = valuesOf(block, code === 0 ? readId() : code - 1, reader.coded(COUNT_ORDER));
    for (let start = 0; start < values.length; start += BLOCK_REPORTS) readColumn(reader, values, start, count);
  }
  return block;
}

function readColumn(reader: BitReader, values: Float64Array, start: number, count: number): void {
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
