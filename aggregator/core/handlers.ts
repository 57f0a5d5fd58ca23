import type { Context } from './context.js';
import type { Access } from './permissions.js';
import type { Call, StreamHandler, UnaryHandler } from './service.js';

/** The function behind an RPC. */
type Answer<Request, Result> = (context: Context, request: Request, call: Call) => Result;

type Unary = <Request, Response>(
  access: Access,
  answer: Answer<Request, Promise<Response>>,
) => UnaryHandler<Request, Response>;

/** The ways to declare an RPC in `defineService`. */
export interface Handlers {
  /** One answer, and nothing changes. */
  reads: Unary;
  /** One answer, and something may change. */
  changes: Unary;
  /** Any number of answers. */
  streams: <Request, Response>(
    access: Access,
    answer: Answer<Request, AsyncIterable<Response>>,
  ) => StreamHandler<Request, Response>;
}

export function handlersOn(context: Context): Handlers {
  return {
    reads: (access, answer) => ({ access, readOnly: true, unary: (request, call) => answer(context, request, call) }),
    changes: (access, answer) => ({
      access,
      readOnly: false,
      unary: (request, call) => answer(context, request, call),
    }),
    streams: (access, answer) => ({ access, stream: (request, call) => answer(context, request, call) }),
  };
}
