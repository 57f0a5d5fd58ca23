import { promisify } from 'node:util';
import { constants, gzip } from 'node:zlib';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { invalid } from '../../../common/errors.js';
import { KIB } from '../../../common/units.js';
import { acceptsGzip } from '../../core/route.js';

export const API_ROOT = '/api/v1';

const COMPRESS_FROM_BYTES = 4 * KIB;

/** No body is an empty object. */
export function readJsonBody(request: FastifyRequest): unknown {
  // TextDecoder drops a byte order mark.
  const text = new TextDecoder().decode(request.body as Buffer | undefined);
  try {
    return text.trim() === '' ? {} : JSON.parse(text);
  } catch (error) {
    // The parser's own message quotes the body, which may hold a key.
    const position = /position (\d+)/.exec((error as Error).message)?.[1];
    throw invalid(`the body is not JSON in UTF-8${position ? ` (see position ${position})` : ''}`);
  }
}

export async function jsonBody(request: FastifyRequest, reply: FastifyReply, data: unknown): Promise<Buffer> {
  const body = Buffer.from(`${JSON.stringify(data)}\n`);
  reply.type('application/json; charset=utf-8').header('cache-control', 'no-store');
  if (body.length < COMPRESS_FROM_BYTES || !acceptsGzip(request)) return body;
  reply.header('content-encoding', 'gzip');
  return promisify(gzip)(body, { level: constants.Z_BEST_SPEED });
}
