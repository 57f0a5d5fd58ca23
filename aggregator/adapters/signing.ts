/** What Huawei's and Alibaba's signature schemes have in common. */
import { createHash, createHmac, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { FastifyRequest } from 'fastify';
import { MINUTE_MS } from '../../common/units.js';

export const MAX_CLOCK_DIFFERENCE_MS = 15 * MINUTE_MS;

export type Parameter = [name: string, value: string];

/** The parts of a request that a signature covers. The query is decoded. */
export interface SignedRequest {
  method: string;
  path: string;
  query: Parameter[];
  headers: IncomingHttpHeaders;
  body: Buffer;
}

/** The contents of an Authorization header. */
export interface Authorization {
  keyId: string;
  signedHeaders: string[];
  signature: string;
}

export function toSignedRequest({ method, url, headers, body }: FastifyRequest): SignedRequest {
  const [, path = '', query = ''] = /^([^?]*)\??(.*)$/s.exec(url)!;
  return {
    method,
    path,
    query: [...new URLSearchParams(query)],
    headers,
    body: (body as Buffer | undefined) ?? Buffer.alloc(0),
  };
}

export function headerOf({ headers }: Pick<SignedRequest, 'headers'>, name: string): string {
  return Object.hasOwn(headers, name) ? (headers[name]?.toString().trim() ?? '') : '';
}

/** `keyField` is the scheme's word for the key's id. Undefined if a part is missing. */
export function parseAuthorization(header: string, keyField: string): Authorization | undefined {
  const fields = new Map([...header.matchAll(/[\s,](\w+)=([^\s,]+)/g)].map(([, name, value]) => [name, value]));
  const [keyId, signedHeaders, signature] = [keyField, 'SignedHeaders', 'Signature'].map((name) => fields.get(name));
  if (!keyId || !signedHeaders || !signature) return undefined;
  return { keyId, signedHeaders: signedHeaders.toLowerCase().split(';').sort(), signature };
}

export function percentEncode(text: string): string {
  return encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
}

/** Never the raw query: the clients send a bare * and sign %2A. */
export function canonicalQuery(parameters: Parameter[]): string {
  const compare = (a: string, b: string): number => Number(a > b) - Number(a < b);
  return parameters
    .toSorted((a, b) => compare(a[0], b[0]) || compare(a[1], b[1]))
    .map(([name, value]) => `${percentEncode(name)}=${percentEncode(value)}`)
    .join('&');
}

export function sha256(data: string | Buffer): string {
  return createHash('sha256').update(data).digest('hex');
}

/** Signs `prefix` and the hash of the request's canonical form, in which `path` and `bodyHash` stand as given. */
export function signCanonical(
  request: SignedRequest,
  secret: string,
  parts: { prefix: string; path: string; signedHeaders: string[]; bodyHash: string },
): string {
  const { prefix, path, signedHeaders, bodyHash } = parts;
  const headers = signedHeaders.map((name) => `${name}:${headerOf(request, name)}\n`).join('');
  const canonical = [request.method, path, canonicalQuery(request.query), headers, signedHeaders.join(';'), bodyHash];
  return createHmac('sha256', secret)
    .update(`${prefix}\n${sha256(canonical.join('\n'))}`)
    .digest('hex');
}

export function sameSignature(given: string, expected: string): boolean {
  return timingSafeEqual(Buffer.from(sha256(given)), Buffer.from(sha256(expected)));
}

/** What is wrong with a request's time, if anything. */
export function clockComplaint(signedMs: number, nowMs: number): string | undefined {
  if (Math.abs(nowMs - signedMs) <= MAX_CLOCK_DIFFERENCE_MS) return undefined;
  const [signed, now] = [signedMs, nowMs].map((timeMs) => new Date(timeMs).toISOString());
  return `it was signed at ${signed} and the server's time is ${now}; they may differ by ${MAX_CLOCK_DIFFERENCE_MS / MINUTE_MS} minutes`;
}
