import { BinaryReader, type BinaryWriter } from '@bufbuild/protobuf/wire';
import type { MethodDefinition, ServiceDefinition } from '@grpc/grpc-js';

/** The version of the ingest protocol, sent in Hello. */
export const PROTOCOL_VERSION = 1;

/** An aggregator refuses a report that is dated later than this after the present. */
export const MAX_AHEAD_MS = 60_000;

/** A generated message's functions. */
export interface Codec<Message> {
  encode(message: Message, writer?: BinaryWriter): { finish(): Uint8Array };
  decode(input: BinaryReader | Uint8Array): Message;
  // Each message has its own type of partial, and this must fit them all.
  // eslint-disable-next-line @typescript-eslint/no-explicit-any
  fromPartial(partial: any): Message;
}

/** One method of a generated service definition. */
export interface RpcMethod<Request = unknown, Response = unknown> {
  name: string;
  requestType: Codec<Request>;
  requestStream: boolean;
  responseType: Codec<Response>;
  responseStream: boolean;
}

/** A generated service definition. */
export interface RpcService {
  name: string;
  fullName: string;
  methods: Record<string, RpcMethod>;
}

export type RequestOf<Method extends RpcMethod> = ReturnType<Method['requestType']['decode']>;
export type ResponseOf<Method extends RpcMethod> = ReturnType<Method['responseType']['decode']>;
export type PartialRequestOf<Method extends RpcMethod> = Parameters<Method['requestType']['fromPartial']>[0];

export function encode<Message>(codec: Pick<Codec<Message>, 'encode'>, message: Message): Buffer {
  const bytes = codec.encode(message).finish();
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** A report's strings are words such as "up", and ids that the next report repeats. This holds the latest for each hash. */
const words = new Array<string>(1024).fill('');
const MAX_WORD_BYTES = 64;
/** Ids and numbered names differ at their ends. */
const HASHED_BYTES = 4;

/** Seven bytes of a varint hold 49 bits, which a number has room for. */
const EXACT_VARINT_SCALE = 2 ** 49;

/** Reads what the library's reader does, in half the time. */
class BufferReader extends BinaryReader {
  private readonly source: Buffer;

  constructor(bytes: Uint8Array) {
    super(bytes);
    this.source = Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  }

  override string(): string {
    const length = this.uint32();
    const start = this.pos;
    this.pos += length;
    if (this.pos > this.len) throw new RangeError('premature EOF');
    return length > MAX_WORD_BYTES
      ? this.source.toString(undefined, start, this.pos)
      : wordAt(this.source, start, length);
  }

  /** The generated code takes `Number(int64().toString())`. This spares it both a BigInt and the digits. */
  override int64(): bigint | string {
    let value = 0;
    for (let at = this.pos, scale = 1; at < this.len && scale < EXACT_VARINT_SCALE; scale *= 0x80) {
      const byte = this.source[at++]!;
      value += (byte & 0x7f) * scale;
      if (byte >= 0x80) continue;
      this.pos = at;
      readNumber.value = value;
      return readNumber as unknown as bigint;
    }
    return super.int64();
  }
}

/** One will do, as the generated code takes its value at once. */
const readNumber = {
  value: 0,
  toString(): number {
    return this.value;
  },
};

function wordAt(bytes: Buffer, start: number, length: number): string {
  let hash = length;
  for (let at = Math.max(0, length - HASHED_BYTES); at < length; at++)
    hash = (31 * hash + bytes[start + at]!) & (words.length - 1);
  const known = words[hash]!;
  let isSame = known.length === length;
  for (let at = 0; isSame && at < length; at++) isSame = known.charCodeAt(at) === bytes[start + at];
  if (isSame) return known;
  const word = bytes.toString(undefined, start, start + length);
  // Only where each character is one byte can the two be compared.
  if (word.length === length) words[hash] = word;
  return word;
}

/** For the hot paths; elsewhere a message's own `decode` will do. */
export function decode<Message>(codec: Codec<Message>, bytes: Uint8Array): Message {
  return codec.decode(new BufferReader(bytes));
}

/** The form that grpc-js takes. */
export function grpcMethod<Request, Response>(
  service: RpcService,
  method: RpcMethod<Request, Response>,
): MethodDefinition<Request, Response> {
  return {
    path: `/${service.fullName}/${method.name}`,
    requestStream: method.requestStream,
    responseStream: method.responseStream,
    requestSerialize: (request) => encode(method.requestType, request),
    requestDeserialize: (bytes) => decode(method.requestType, bytes),
    responseSerialize: (response) => encode(method.responseType, response),
    responseDeserialize: (bytes) => decode(method.responseType, bytes),
  };
}

export function grpcService(service: RpcService): ServiceDefinition {
  return Object.fromEntries(Object.entries(service.methods).map(([key, method]) => [key, grpcMethod(service, method)]));
}
