import { once } from 'node:events';
import { closeSync, openSync, rmSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { errnoOf, messageOf, PoolstatError } from '../../common/errors.js';
import { KIB, SECOND_MS } from '../../common/units.js';
import type { Vendor } from '../../common/vendors.js';
import type { ToolFailure } from './device.js';

/** What `poolstat-agent devices` asks of the running agent: one line of JSON each way, over a socket in its folder. */
export type ControlRequest =
  | { action: 'pause'; forMs: number }
  | { action: 'resume' }
  | { action: 'accept' }
  // An action of its own, so that an older agent refuses it and does not accept every device.
  | { action: 'accept-one'; device: string }
  | { action: 'refusals' };

export interface ControlReply {
  ok: boolean;
  message: string;
  /** The answer to "refusals": the tools that the agent will not run where it is. */
  refusals?: Partial<Record<Vendor, ToolFailure>>;
}

const TIMEOUT_MS = 30 * SECOND_MS;

/** A socket's path is limited to about 100 bytes, so it is reached through a descriptor of its folder. */
function socketPath(dataDir: string, folder: number): string {
  return join(process.platform === 'linux' ? `/proc/self/fd/${folder}` : dataDir, 'devices.sock');
}

function readLine(socket: Socket): Promise<string> {
  return new Promise((resolve, reject) => {
    let text = '';
    socket.setTimeout(TIMEOUT_MS, () => socket.destroy(new Error('no answer')));
    socket.on('error', reject).on('close', () => reject(new Error('the connection was closed')));
    socket.setEncoding('utf8').on('data', (chunk: string) => {
      text += chunk;
      if (text.includes('\n')) resolve(text);
      if (text.length > 64 * KIB) socket.destroy();
    });
  });
}

/** Answers requests, one at a time, until the returned function is called. The folder's permissions guard it. */
export async function serveControl(
  dataDir: string,
  handle: (request: ControlRequest) => Promise<ControlReply>,
): Promise<() => void> {
  let turn: Promise<unknown> = Promise.resolve();
  const server = createServer((socket) => {
    socket.unref();
    void readLine(socket)
      .then((line) => {
        const reply = turn.then(() => handle(JSON.parse(line) as ControlRequest));
        turn = reply.catch(() => undefined);
        return reply;
      })
      .catch((error: unknown) => ({ ok: false, message: messageOf(error) }))
      .then((reply) => socket.end(`${JSON.stringify(reply)}\n`));
  }).unref();
  const folder = openSync(dataDir, 'r');
  try {
    rmSync(socketPath(dataDir, folder), { force: true });
    await once(server.listen(socketPath(dataDir, folder)), 'listening');
  } catch (error) {
    closeSync(folder);
    throw error;
  }
  return () => void server.close(() => closeSync(folder));
}

export async function sendControl(dataDir: string, request: ControlRequest): Promise<ControlReply> {
  let folder: number | undefined;
  let socket: Socket | undefined;
  try {
    folder = openSync(dataDir, 'r');
    socket = connect(socketPath(dataDir, folder));
    socket.write(`${JSON.stringify(request)}\n`);
    return JSON.parse(await readLine(socket)) as ControlReply;
  } catch (error) {
    const errno = errnoOf(error);
    if (errno === 'EACCES') {
      throw new PoolstatError('denied', `this user may not open ${dataDir}; run this as the agent's user or as root`);
    }
    const why = errno === 'ENOENT' || errno === 'ECONNREFUSED' ? 'is running' : `answered (${messageOf(error)})`;
    throw new PoolstatError(
      'unavailable',
      `no agent with the data folder ${dataDir} ${why}; give its --data-dir or --config`,
    );
  } finally {
    socket?.destroy();
    if (folder !== undefined) closeSync(folder);
  }
}
