import { createHmac } from 'node:crypto';
import type { Context } from '../../core/context.js';
import type { Caller } from '../../core/permissions.js';
import { parseTime } from '../../features/groups/formats.js';
import {
  canonicalQuery,
  clockComplaint,
  headerOf,
  MAX_CLOCK_DIFFERENCE_MS,
  type Parameter,
  parseAuthorization,
  percentEncode,
  sameSignature,
  sha256,
  signCanonical,
  type SignedRequest,
} from '../signing.js';
import { malformed, missing, VendorError } from './errors.js';
import { ACS3, type VendorRequest } from './request.js';

const MUST_BE_SIGNED = ['host', 'x-acs-action', 'x-acs-date', 'x-acs-signature-nonce'];

/** What a request says of itself, in either scheme. */
interface Claim {
  keyId: string;
  time: string;
  nonce: string;
  signature: string;
  sign(secret: string): string;
}

export function signAcs3(request: SignedRequest, signedHeaders: string[], secret: string): string {
  return signCanonical(request, secret, {
    prefix: ACS3,
    path: request.path,
    signedHeaders,
    bodyHash: sha256(request.body),
  });
}

export function signRpc(method: string, parameters: Parameter[], secret: string): string {
  const query = canonicalQuery(parameters.filter(([name]) => name !== 'Signature'));
  return createHmac('sha1', `${secret}&`)
    .update(`${method}&%2F&${percentEncode(query)}`)
    .digest('base64');
}

function incomplete(advice: string): VendorError {
  return new VendorError(
    400,
    'IncompleteSignature',
    'The request signature does not conform to Aliyun standards.',
    advice,
  );
}

function acs3Claim({ http }: VendorRequest): Claim {
  const authorization = parseAuthorization(headerOf(http, 'authorization'), 'Credential');
  if (!authorization) throw incomplete('Authorization needs Credential, SignedHeaders and Signature');
  const { keyId, signedHeaders, signature } = authorization;
  const [time, nonce] = [headerOf(http, 'x-acs-date'), headerOf(http, 'x-acs-signature-nonce')];
  if (!time) throw missing('Timestamp', 'send x-acs-date');
  if (!nonce) throw missing('SignatureNonce', 'send x-acs-signature-nonce');
  const needed = [
    ...MUST_BE_SIGNED,
    ...(headerOf(http, 'content-type') && http.body.length > 0 ? ['content-type'] : []),
  ];
  if (!needed.every((name) => signedHeaders.includes(name)))
    throw incomplete(`SignedHeaders must include ${needed.join(', ')}`);
  return { keyId, time, nonce, signature, sign: (secret) => signAcs3(http, signedHeaders, secret) };
}

function rpcClaim(request: VendorRequest): Claim {
  const claim: Claim = {
    keyId: request.required('AccessKeyId'),
    signature: request.required('Signature'),
    time: request.required('Timestamp'),
    nonce: request.required('SignatureNonce'),
    sign: (secret) => signRpc(request.http.method, request.parameters, secret),
  };
  if (request.required('SignatureMethod') !== 'HMAC-SHA1') throw malformed('SignatureMethod', 'it must be HMAC-SHA1');
  if (request.required('SignatureVersion') !== '1.0') throw malformed('SignatureVersion', 'it must be 1.0');
  return claim;
}

/** The signer of a request that has a scheme. */
export async function verifySignature({ auth, store, now }: Context, request: VendorRequest): Promise<Caller> {
  const claim = request.scheme === 'acs3' ? acs3Claim(request) : rpcClaim(request);
  const signedMs = parseTime(claim.time);
  if (signedMs === undefined) {
    throw new VendorError(400, 'InvalidTimeStamp.Format', 'Specified time stamp or date value is not well formatted.');
  }
  const complaint = clockComplaint(signedMs, now());
  if (complaint)
    throw new VendorError(400, 'InvalidTimeStamp.Expired', 'Specified time stamp or date value is expired.', complaint);

  const key = await auth.signingKey(claim.keyId);
  if (!key) {
    const advice = 'it must be the id of a live key made with --signing';
    throw new VendorError(404, 'InvalidAccessKeyId.NotFound', 'Specified access key is not found.', advice);
  }
  if (!sameSignature(claim.signature, claim.sign(key.secret))) {
    // The old Python SDK splits this message at a colon.
    const message =
      'Specified signature is not matched with our calculation: check the secret, and that no proxy changes Host.';
    throw new VendorError(400, 'SignatureDoesNotMatch', message);
  }
  // Only now, so that nobody without the secret can fill the store or use up another's nonce.
  if (await store.nonces.claim(claim.keyId, claim.nonce, now(), 2 * MAX_CLOCK_DIFFERENCE_MS)) return key.caller;
  throw new VendorError(400, 'SignatureNonceUsed', 'Specified signature nonce was used already.');
}
