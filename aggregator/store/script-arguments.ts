import { KIB, MIB } from '../../common/units.js';
import { writeText } from './write-text.js';

/** Bytes can be given in parts, to save joining them first. */
export type Argument = string | number | Buffer | Uint8Array[];

type Text = Exclude<Argument, number>;

function lengthOf(bytes: Buffer | Uint8Array[]): number {
  return Array.isArray(bytes) ? bytes.reduce((sum, { length }) => sum + length, 0) : bytes.length;
}

const [ARRAY_32, TEXT_32, UINT_32, HEADER_BYTES] = [0xdd, 0xdb, 0xce, 5];
/** A shorter Buffer is cheaper to repeat than to look for. */
const WORTH_SHARING_BYTES = 256;

/** V8 collects its whole heap for every 64 MB of Buffers that linger, so these are used again. */
const spares: Buffer[] = [];
const SPARES = { most: 16, leastBytes: 64 * KIB, mostBytes: 2 * MIB };

/**
 * Lends `send` the items as one MessagePack list of texts, to pass a script thousands of arguments as one. A Buffer that
 * comes again is an integer: the position, from 1, at which it first came. The library would write a Buffer as binary,
 * which Redis's Lua cannot read.
 */
export async function withPacked<Reply>(items: Argument[], send: (packed: Buffer) => Promise<Reply>): Promise<Reply> {
  const texts = items.map((item) => (typeof item === 'number' ? `${item}` : item));
  let mostBytes = HEADER_BYTES;
  for (const text of texts) mostBytes += HEADER_BYTES + (typeof text === 'string' ? 3 * text.length : lengthOf(text));
  let buffer = spares.pop();
  if (!buffer || buffer.length < mostBytes) {
    buffer = Buffer.allocUnsafeSlow(Math.max(SPARES.leastBytes, mostBytes + (mostBytes >> 2)));
  }
  const reply = await send(buffer.subarray(0, writeList(buffer, texts)));
  // Not after a failure: the client may still hold the command.
  if (spares.length < SPARES.most && buffer.length <= SPARES.mostBytes) spares.push(buffer);
  return reply;
}

function writeList(buffer: Buffer, texts: Text[]): number {
  const positions = new Map<Text, number>();
  buffer[0] = ARRAY_32;
  let at = buffer.writeUInt32BE(texts.length, 1);
  texts.forEach((text, index) => {
    if (typeof text !== 'string' && lengthOf(text) >= WORTH_SHARING_BYTES) {
      const position = positions.get(text);
      if (position !== undefined) {
        buffer[at] = UINT_32;
        at = buffer.writeUInt32BE(position, at + 1);
        return;
      }
      positions.set(text, index + 1);
    }
    const start = at + HEADER_BYTES;
    const length = typeof text === 'string' ? writeText(buffer, text, start) : writeBytes(buffer, text, start);
    buffer[at] = TEXT_32;
    at = buffer.writeUInt32BE(length, at + 1) + length;
  });
  return at;
}

function writeBytes(buffer: Buffer, bytes: Buffer | Uint8Array[], start: number): number {
  let at = start;
  for (const part of Array.isArray(bytes) ? bytes : [bytes]) {
    buffer.set(part, at);
    at += part.length;
  }
  return at - start;
}
