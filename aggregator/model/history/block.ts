import { BitReader, BitWriter } from './bits.js';
import { readSeries, unknownSeries, writeSeries } from './series.js';

/** About five minutes at the default interval. */
export const BLOCK_REPORTS = 32;

/** The node itself, one of its devices by its number in the node's list of them, or an allocation by its id. */
export type Entity = number | string;
export const NODE_ENTITY = 0;

/** Raw history of some consecutive reports of one node. */
export interface Block {
  spans: { fromMs: number; toMs: number }[];
  /** For each entity its columns one after another, BLOCK_REPORTS values each, in whole steps. NaN is unknown. */
  values: Map<Entity, number[]>;
}

export function emptyBlock(): Block {
  return { spans: [], values: new Map() };
}

/** Not a typed array: those lie outside the heap, where they bring on full collections. */
export function valuesOf(block: Block, entity: Entity, columns: number): number[] {
  let values = block.values.get(entity);
  if (!values) block.values.set(entity, (values = unknownSeries(columns * BLOCK_REPORTS)));
  return values;
}

const COUNT_ORDER = 4;

const writer = new BitWriter();

/** It begins with its times, which make it unique in a sorted set. */
export function encodeBlock({ spans, values }: Block): Buffer {
  const count = spans.length;
  writer.coded(count, COUNT_ORDER);
  const gapsMs = spans.map(({ fromMs }, at) => fromMs - (spans[at - 1]?.toMs ?? fromMs));
  const lengthsMs = spans.map(({ fromMs, toMs }) => toMs - fromMs);
  writer.bits(spans[0]!.fromMs, 48);
  for (const series of [gapsMs, lengthsMs]) writeSeries(writer, series, 0, count);
  writer.coded(values.size, COUNT_ORDER);
  for (const [entity, columns] of values) {
    writer.coded(typeof entity === 'number' ? entity + 1 : 0, COUNT_ORDER);
    if (typeof entity === 'string') writeId(entity);
    writer.coded(columns.length / BLOCK_REPORTS, COUNT_ORDER);
    for (let start = 0; start < columns.length; start += BLOCK_REPORTS) writeSeries(writer, columns, start, count);
  }
  return writer.take();
}

function writeId(id: string): void {
  const bytes = Buffer.from(id);
  writer.coded(bytes.length, COUNT_ORDER);
  for (const byte of bytes) writer.bits(byte, 8);
}

export function decodeBlock(bytes: Buffer): Block {
  const reader = new BitReader(bytes);
  const block = emptyBlock();
  const count = reader.coded(COUNT_ORDER);
  let toMs = reader.bits(48);
  const times = unknownSeries(2 * count);
  for (const start of [0, count]) readSeries(reader, times, start, count);
  for (let at = 0; at < count; at++) {
    const fromMs = toMs + times[at]!;
    block.spans.push({ fromMs, toMs: (toMs = fromMs + times[count + at]!) });
  }
  const readId = (): string =>
    Buffer.from(Array.from({ length: reader.coded(COUNT_ORDER) }, () => reader.bits(8))).toString();
  for (let left = reader.coded(COUNT_ORDER); left > 0; left--) {
    const code = reader.coded(COUNT_ORDER);
    const values = valuesOf(block, code === 0 ? readId() : code - 1, reader.coded(COUNT_ORDER));
    for (let start = 0; start < values.length; start += BLOCK_REPORTS) readSeries(reader, values, start, count);
  }
  return block;
}
