import { Decoder, Encoder } from '@msgpack/msgpack';

const encoder = new Encoder({ ignoreUndefined: true });
const decoder = new Decoder();

export function toBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** MessagePack, which Redis's Lua reads too. Objects must not be keyed by users' bare text. */
export function pack(data: unknown): Buffer {
  return Buffer.from(encoder.encodeSharedRef(data));
}

export function unpack<T>(bytes: Uint8Array): T {
  return decoder.decode(bytes) as T;
}
