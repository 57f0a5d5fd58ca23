import { once } from 'node:events';
import type { Writable } from 'node:stream';
import {
  type handleBidiStreamingCall,
  type handleServerStreamingCall,
  type handleUnaryCall,
  Metadata,
  Server,
  ServerCredentials,
  type ServerUnaryCall,
  type ServiceDefinition,
  type StatusObject,
  type UntypedHandleCall,
} from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import type { Address } from '../../common/address.js';
import { ANSWERED_TRAILER, GRPC_STATUS } from '../../common/grpc-status.js';
import { MIB } from '../../common/units.js';
import { grpcService, type RpcService } from '../../proto/rpc.js';
import { tokenOf } from '../core/authentication.js';
import type { Context } from '../core/context.js';
import { type Access, authorize, NOBODY } from '../core/permissions.js';
import type { Call, DuplexHandler, Handler, Service, StreamHandler, UnaryHandler } from '../core/service.js';
import { encodePerReport } from '../store/buffer-writer.js';
import { toPoolstatError } from '../store/errors.js';
import type { Gate } from './gate.js';
import { listenForGrpc } from './grpc-sockets.js';
import { addReflection } from './reflection.js';
import type { Transport } from './transport.js';

const MAX_MESSAGE_BYTES = 4 * MIB;

export interface GrpcListener {
  address: Address;
  setServing(serving: boolean): void;
  stop(): void;
}

type SurfaceCall = Pick<ServerUnaryCall<unknown, unknown>, 'metadata' | 'getPeer' | 'cancelled'> & NodeJS.EventEmitter;

interface Door {
  context: Context;
  gate: Gate;
  admitted: (peer: string) => void;
}

export async function startGrpcServer(
  context: Context,
  transport: Transport,
  gate: Gate,
  services: Service[],
): Promise<GrpcListener> {
  const server = new Server({
    'grpc.max_receive_message_length': MAX_MESSAGE_BYTES,
    'grpc.keepalive_time_ms': 60_000,
    'grpc.keepalive_timeout_ms': 30_000,
    'grpc.enable_channelz': 0,
  });
  const door: Door = { context, gate, admitted: (peer) => sockets.admitted(peer) };
  for (const { definition, handlers } of services) {
    const entries = Object.entries(handlers).map(([key, handler]) => [key, adapt(door, handler)] as const);
    server.addService(encodingCheaply(definition), Object.fromEntries(entries));
  }
  const health = new HealthImplementation();
  const setServing = (serving: boolean): void => {
    for (const name of ['', ...services.map(({ definition }) => definition.fullName)]) {
      health.setStatus(name, serving ? 'SERVING' : 'NOT_SERVING');
    }
  };
  setServing(true);
  health.addToServer(server);
  addReflection(server);

  const injector = server.createConnectionInjector(ServerCredentials.createInsecure());
  const sockets = await listenForGrpc(context, transport, (socket) => injector.injectConnection(socket));
  return {
    address: { host: context.settings.grpcListen.host, port: sockets.port },
    setServing,
    stop() {
      server.forceShutdown();
      sockets.close();
    },
  };
}

/** A frozen response is one that several callers are sent, as the watchers of a pool are. A duplex answers every report. */
function encodingCheaply(definition: RpcService): ServiceDefinition {
  const encoded = new WeakMap<object, Buffer>();
  const entries = Object.entries(grpcService(definition)).map(([key, method]) => {
    const responseSerialize = (response: object): Buffer => {
      if (method.requestStream) return encodePerReport(definition.methods[key]!.responseType, response);
      const bytes = encoded.get(response) ?? method.responseSerialize(response);
      if (Object.isFrozen(response)) encoded.set(response, bytes);
      return bytes;
    };
    return [key, { ...method, responseSerialize }] as const;
  });
  return Object.fromEntries(entries);
}

const hostOf = (peer: string): string => peer.replace(/:\d+$/, '');

/** The one place where a gRPC caller is identified and its access checked. A stream gives the way to `close` it. */
async function admit(
  { context, gate, admitted }: Door,
  surface: SurfaceCall,
  access: Access,
  close?: (error: unknown) => void,
): Promise<Call> {
  const ended = new AbortController();
  surface.once('cancelled', () => ended.abort());
  const token = tokenOf((name) => surface.metadata.get(name)[0]);
  const peer = surface.getPeer();
  const caller =
    access === 'open' ? NOBODY : await gate.keyless.check(hostOf(peer), token, () => context.auth.authenticate(token));
  if (caller !== NOBODY) admitted(peer);
  gate.pass(caller);
  authorize(caller, access);
  if (close && !ended.signal.aborted) {
    const release = gate.hold(caller, (error) => {
      close(error);
      ended.abort();
    });
    ended.signal.addEventListener('abort', release);
  }
  return { caller, signal: ended.signal, peer };
}

function toStatus(context: Context, caught: unknown): Partial<StatusObject> {
  const { code, message } = toPoolstatError(caught);
  if (code === 'internal') context.log.error('a call failed', { error: (caught as Error).stack ?? message });
  const metadata = new Metadata();
  metadata.set(ANSWERED_TRAILER, code);
  return { code: GRPC_STATUS[code], details: message, metadata };
}

function adapt(door: Door, handler: Handler): UntypedHandleCall {
  if ('unary' in handler) return adaptUnary(door, handler);
  return 'stream' in handler ? adaptStream(door, handler) : adaptDuplex(door, handler);
}

function adaptUnary(door: Door, handler: UnaryHandler<unknown, unknown>): handleUnaryCall<unknown, unknown> {
  return (surface, respond) => {
    admit(door, surface, handler.access)
      .then((call) => {
        const answer = (): Promise<unknown> => handler.unary(surface.request, call);
        // An open call, such as Join, checks a credential of its own.
        return handler.access === 'open' ? door.gate.keyless.check(hostOf(call.peer), undefined, answer) : answer();
      })
      .then(
        (response) => respond(null, response),
        (error: unknown) => surface.cancelled || respond(toStatus(door.context, error)),
      );
  };
}

/** A reader that has stopped must not make us queue for it. */
async function drained(surface: Writable, { signal }: Call): Promise<void> {
  if (surface.writableNeedDrain) await once(surface, 'drain', { signal });
}

function adaptStream(
  door: Door,
  handler: StreamHandler<unknown, unknown>,
): handleServerStreamingCall<unknown, unknown> {
  return (surface) => {
    let failed = false;
    const fail = (error: unknown): void => {
      if (!failed && !surface.cancelled) surface.emit('error', toStatus(door.context, error));
      failed = true;
    };
    const run = async (): Promise<void> => {
      const call = await admit(door, surface, handler.access, fail);
      for await (const response of handler.stream(surface.request, call)) {
        call.signal.throwIfAborted();
        surface.write(response);
        await drained(surface, call);
      }
      if (!failed) surface.end();
    };
    run().catch(fail);
  };
}

function adaptDuplex(door: Door, handler: DuplexHandler<unknown, unknown>): handleBidiStreamingCall<unknown, unknown> {
  return (surface) => {
    let open = true;
    const end = (error?: unknown): void => {
      if (!open) return;
      open = false;
      if (error === undefined) surface.end();
      else if (!surface.cancelled) surface.emit('error', toStatus(door.context, error));
    };
    const send = (response: unknown): void => void (open && surface.write(response));
    admit(door, surface, handler.access, end)
      .then((call) => {
        if (call.signal.aborted) return;
        const listener = handler.duplex({ send, end, drained: () => drained(surface, call) }, call);
        surface.on('end', () => open && !surface.cancelled && listener.onEnd());
        surface.on('data', (request) => {
          try {
            if (open) listener.onMessage(request);
          } catch (error) {
            end(error);
          }
        });
      })
      .catch(end);
  };
}
