import type { FastifyRequest } from 'fastify';
import { PoolstatError, quote } from '../../../common/errors.js';
import type { Context } from '../../core/context.js';
import type { Caller } from '../../core/permissions.js';
import {
  clockComplaint,
  headerOf,
  parseAuthorization,
  percentEncode,
  sameSignature,
  sha256,
  signCanonical,
  type SignedRequest,
  toSignedRequest,
} from '../signing.js';

const SCHEME = 'SDK-HMAC-SHA256';
const DATE_HEADER = 'x-sdk-date';
const UNSIGNED_PAYLOAD = 'UNSIGNED-PAYLOAD';

/** Huawei's gateway refuses a signature with a code of its own. */
export class SignatureError extends PoolstatError {
  constructor(reason: string) {
    super('unauthenticated', `Incorrect IAM authentication information: ${reason}`);
  }
}

/** Huawei's Node client encodes the path as it sends it, escapes and all. A client may also start from the decoded one. */
export function modelArtsSignatures(request: SignedRequest, signedHeaders: string[], secret: string): string[] {
  const segments = (request.path.endsWith('/') ? request.path : `${request.path}/`).split('/');
  const paths = [segments, segments.map(decodeURIComponent)].map((form) => form.map(percentEncode).join('/'));
  const prefix = `${SCHEME}\n${headerOf(request, DATE_HEADER)}`;
  const unsigned = headerOf(request, 'x-sdk-content-sha256') === UNSIGNED_PAYLOAD;
  const bodyHash = unsigned ? UNSIGNED_PAYLOAD : sha256(request.body);
  return [...new Set(paths)].map((path) => signCanonical(request, secret, { prefix, path, signedHeaders, bodyHash }));
}

/** The signer of a request; undefined if it is not signed. */
export async function verifySignature({ auth, now }: Context, raw: FastifyRequest): Promise<Caller | undefined> {
  const header = headerOf(raw, 'authorization');
  if (!header.startsWith(SCHEME)) return undefined;
  const authorization = parseAuthorization(header, 'Access');
  if (!authorization) throw new SignatureError('Authorization needs Access, SignedHeaders and Signature');
  const { keyId, signedHeaders, signature } = authorization;
  if (!['host', DATE_HEADER].every((name) => signedHeaders.includes(name))) {
    throw new SignatureError(`SignedHeaders must include host and ${DATE_HEADER}`);
  }
  const date = /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z$/.exec(headerOf(raw, DATE_HEADER));
  const signedMs = date ? Date.parse(`${date.slice(1, 4).join('-')}T${date.slice(4).join(':')}Z`) : NaN;
  if (Number.isNaN(signedMs)) throw new SignatureError('X-Sdk-Date must be a time such as 20260102T030405Z');
  const complaint = clockComplaint(signedMs, now());
  if (complaint) throw new SignatureError(`signature expired: ${complaint}`);

  const key = await auth.signingKey(keyId);
  // What stands before a colon, in case a whole ID:SECRET was given as the id.
  if (!key) throw new SignatureError(`${quote(keyId.split(':')[0]!)} is not the id of a live key made with --signing`);
  const expected = modelArtsSignatures(toSignedRequest(raw), signedHeaders, key.secret);
  if (expected.some((one) => sameSignature(signature, one))) return key.caller;
  throw new SignatureError(
    'the signature does not match; check the secret, and that no proxy changes the path or Host',
  );
}
