import { BinaryWriter, type WireType } from '@bufbuild/protobuf/wire';
import type { Codec } from '../../proto/rpc.js';
import { writeText } from './write-text.js';

type RareType = 'int32' | 'sint32' | 'fixed32' | 'sfixed32' | 'uint64' | 'fixed64' | 'sfixed64' | 'float';

const MAX_VARINT_BYTES = 10;

/**
 * Writes protobuf into one buffer that it keeps, and hands out copies from Node's pool. The library's writer makes
 * a new ArrayBuffer for each message, which is costly on a large heap. The types that reports do not use are left to it.
 */
export class BufferWriter implements Record<keyof BinaryWriter, unknown> {
  private buffer = Buffer.allocUnsafeSlow(4096);
  private view = new DataView(this.buffer.buffer);
  private capacity = this.buffer.length;
  private at = 0;
  /** Where the length of each open message goes. */
  private readonly forks: number[] = [];

  uint32(value: number): this {
    if (value >>> 0 !== value) throw new RangeError(`invalid uint32: ${value}`);
    return this.varint(value);
  }

  int64(value: number): this {
    return Number.isSafeInteger(value) && value >= 0 ? this.varint(value) : this.longVarint(toInt64(value));
  }

  sint64(value: number): this {
    const long = toInt64(value);
    return this.longVarint((long << 1n) ^ (long >> 63n));
  }

  bool(value: boolean): this {
    return this.varint(value ? 1 : 0);
  }

  double(value: number): this {
    this.reserve(8);
    this.view.setFloat64(this.at, value, true);
    this.at += 8;
    return this;
  }

  string(text: string): this {
    this.reserve(3 * text.length + MAX_VARINT_BYTES);
    this.fork();
    this.at += writeText(this.buffer, text, this.at);
    return this.join();
  }

  bytes(bytes: Uint8Array): this {
    return this.varint(bytes.length).raw(bytes);
  }

  raw(bytes: Uint8Array): this {
    this.reserve(bytes.length);
    this.buffer.set(bytes, this.at);
    this.at += bytes.length;
    return this;
  }

  tag(fieldNumber: number, type: WireType): this {
    return this.uint32(((fieldNumber << 3) | type) >>> 0);
  }

  readonly int32 = this.byLibrary('int32');
  readonly sint32 = this.byLibrary('sint32');
  readonly fixed32 = this.byLibrary('fixed32');
  readonly sfixed32 = this.byLibrary('sfixed32');
  readonly uint64 = this.byLibrary('uint64');
  readonly fixed64 = this.byLibrary('fixed64');
  readonly sfixed64 = this.byLibrary('sfixed64');
  readonly float = this.byLibrary('float');

  /** Leaves one byte for the length, which is enough for most messages. */
  fork(): this {
    this.reserve(1);
    this.forks.push(this.at++);
    return this;
  }

  join(): this {
    const start = this.forks.pop()!;
    const length = this.at - start - 1;
    if (length >= 0x80) {
      const extraBytes = Math.floor((31 - Math.clz32(length)) / 7);
      this.reserve(extraBytes);
      this.buffer.copyWithin(start + 1 + extraBytes, start + 1, this.at);
    }
    this.at = putVarint(this.buffer, start, length) + length;
    return this;
  }

  /** The next write starts a new message. */
  finish(): Buffer {
    const message = Buffer.allocUnsafe(this.at);
    this.buffer.copy(message, 0, 0, this.at);
    this.at = 0;
    return message;
  }

  private byLibrary(type: RareType): (value: number) => this {
    return (value) => this.raw(new BinaryWriter()[type](value).finish());
  }

  private varint(value: number): this {
    this.reserve(MAX_VARINT_BYTES);
    this.at = putVarint(this.buffer, this.at, value);
    return this;
  }

  private longVarint(value: bigint): this {
    this.reserve(MAX_VARINT_BYTES);
    let left = BigInt.asUintN(64, value);
    for (; left >= 0x80n; left >>= 7n) this.buffer[this.at++] = Number(left & 0x7fn) | 0x80;
    this.buffer[this.at++] = Number(left);
    return this;
  }

  private reserve(bytes: number): void {
    if (this.at + bytes <= this.capacity) return;
    this.capacity = 2 * (this.at + bytes);
    const larger = Buffer.allocUnsafeSlow(this.capacity);
    this.buffer.copy(larger, 0, 0, this.at);
    this.buffer = larger;
    this.view = new DataView(larger.buffer);
  }
}

/** Gives the position after it. */
function putVarint(buffer: Buffer, at: number, value: number): number {
  for (; value >= 0x80; value = Math.floor(value / 0x80)) buffer[at++] = (value & 0x7f) | 0x80;
  buffer[at] = value;
  return at + 1;
}

function toInt64(value: number): bigint {
  if (!Number.isInteger(value) || Math.abs(value) >= 2 ** 63) throw new RangeError(`invalid int64: ${value}`);
  return BigInt(value);
}

/** A new writer starts small and doubles, so one is kept, unless a huge message or a failure has been through it. */
let spareWriter: BufferWriter | undefined;
const MAX_SPARE_BYTES = 2 ** 20;

/** For what the aggregator writes on every report. Elsewhere `encode` will do. */
export function encodePerReport<Message>(codec: Pick<Codec<Message>, 'encode'>, message: Message): Buffer {
  const writer = spareWriter ?? new BufferWriter();
  spareWriter = undefined;
  codec.encode(message, writer as unknown as BinaryWriter);
  const bytes = writer.finish();
  if (bytes.length < MAX_SPARE_BYTES) spareWriter = writer;
  return bytes;
}
