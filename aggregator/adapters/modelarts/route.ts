import { randomBytes } from 'node:crypto';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { type ErrorCode, PoolstatError } from '../../../common/errors.js';
import type { Context } from '../../core/context.js';
import type { Access, Caller } from '../../core/permissions.js';
import { HTTP_STATUS, pathParameter, type Route } from '../../core/route.js';
import { poolsInScope } from '../../core/scope.js';
import type { PoolRecord } from '../../store/pools.js';
import { SignatureError, verifySignature } from './signature.js';

const ERROR_CODES: Partial<Record<ErrorCode, string>> = {
  invalid: 'ModelArts.50004000',
  unauthenticated: 'ModelArts.50001000',
  denied: 'ModelArts.50001000',
  limit: 'APIGW.0308',
  'not-found': 'ModelArts.50015001',
};

function addRequestId(reply: FastifyReply): void {
  reply.header('x-request-id', randomBytes(16).toString('hex'));
}

/** A GET under /v2/{project}, with ModelArts' signatures, error bodies and request id. */
export function modelArtsRoute(context: Context, path: string, access: Access, handle: Route['handle']): Route {
  return {
    method: 'GET',
    path: `/v2/:project${path}`,
    access,
    identify: (request) => verifySignature(context, request),
    handle: (request, reply, call) => {
      addRequestId(reply);
      return handle(request, reply, call);
    },
    renderError: (error, reply) => {
      const { code, message } = error;
      addRequestId(reply.code(HTTP_STATUS[code]).removeHeader('x-request-id'));
      const errorCode = error instanceof SignatureError ? 'APIGW.0301' : ERROR_CODES[code];
      return { error_code: errorCode ?? 'ModelArts.50005000', error_msg: message };
    },
  };
}

/** The pools of the path's project that the caller may see. */
export async function poolsOfPath(context: Context, request: FastifyRequest, caller: Caller): Promise<PoolRecord[]> {
  return (await poolsInScope(context, caller, '')).filter(
    ({ project }) => project === pathParameter(request, 'project'),
  );
}

/** The pool that the path names, if it is in the path's project. */
export async function poolOfPath(context: Context, request: FastifyRequest, caller: Caller): Promise<PoolRecord> {
  const reference = pathParameter(request, 'pool');
  const pools = await poolsOfPath(context, request, caller);
  const pool =
    pools.find(({ name }) => name === reference) ?? pools.find(({ uuid }) => uuid === reference.toLowerCase());
  if (!pool) throw new PoolstatError('not-found', 'pool not found');
  return pool;
}
