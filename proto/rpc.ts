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

/** Node reads a string out of a Buffer several times as fast as the portable way. */
class BufferReader extends BinaryReader {
  private readonly source: Buffer;

  constructor(bytes: Uint8Array) {
    super(bytes);
    this.source = Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  }

  override string(): string {
    const length = this.uint32();
    this.pos += length;
    if (this.pos > this.len) throw new RangeError('premature EOF');
    return this.source.toString(undefined, this.pos - length, this.pos);
  }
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
