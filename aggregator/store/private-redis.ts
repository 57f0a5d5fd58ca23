import { spawn } from 'node:child_process';
import { closeSync, mkdirSync, openSync } from 'node:fs';
import { connect } from 'node:net';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { invalid, messageOf, PoolstatError } from '../../common/errors.js';
import type { Logger } from '../../common/log.js';
import { findRedisServer, INSTALL_REDIS_ADVICE } from '../../common/redis-binary.js';
import { SECOND_MS } from '../../common/units.js';
import { cutZeroTail, MANIFEST_PATH } from './append-only-file.js';

const SOCKET_NAME = 'redis.sock';
/** sun_path holds 108 bytes on Linux and 104 on macOS. */
const MAX_SOCKET_PATH_BYTES = 100;
const ANSWER_TIMEOUT_MS = 30 * SECOND_MS;
const MIN_RESTART_DELAY_MS = 100;
const MAX_RESTART_DELAY_MS = 10 * SECOND_MS;

export interface PrivateRedisOptions {
  /** The caller holds this folder's lock. */
  dataDir: string;
  serverPath: string | undefined;
  maxMemoryBytes: number;
  log: Logger;
}

export interface PrivateRedis {
  /** For a deep data folder, the path works in this process only. */
  socketPath: string;
  stop(): Promise<void>;
}

/** One run of the server. */
interface ServerRun {
  /** Resolves with the reason. */
  ended: Promise<string>;
  running: boolean;
  stop(): Promise<void>;
}

/** Runs a Redis of our own in the data folder, and starts it again whenever it dies. Resolves once it answers. */
export async function startPrivateRedis(options: PrivateRedisOptions): Promise<PrivateRedis> {
  const { log } = options;
  const program = await findRedisServer(options.serverPath);
  if (!program) throw new PoolstatError('precondition', `no Redis server was found; ${INSTALL_REDIS_ADVICE}`);
  const folder = resolve(options.dataDir, 'redis');
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const { socketPath, release } = shortSocketPath(folder);
  const launch = (): ServerRun => launchServer(program, folder, options);

  let run: ServerRun;
  try {
    await stopLeftover(socketPath, folder, log);
    await cutZeroTail(folder, log);
    run = launch();
    await untilAnswering(run, socketPath, folder);
  } catch (error) {
    release();
    throw error;
  }

  const stopping = new AbortController();
  const keepRunning = async (): Promise<void> => {
    for (let delayMs = MIN_RESTART_DELAY_MS; ; delayMs = Math.min(delayMs * 2, MAX_RESTART_DELAY_MS)) {
      const startedMs = performance.now();
      const reason = await run.ended;
      if (stopping.signal.aborted) return;
      log.error('the private Redis ended; starting it again', { reason });
      if (performance.now() - startedMs > MAX_RESTART_DELAY_MS) delayMs = MIN_RESTART_DELAY_MS;
      await sleep(delayMs, undefined, { signal: stopping.signal }).catch(() => undefined);
      if (stopping.signal.aborted) return;
      run = launch();
    }
  };
  const supervised = keepRunning().then(release);
  return {
    socketPath,
    async stop() {
      stopping.abort();
      await run.stop();
      await supervised;
    },
  };
}

/** Redis binds a relative path. We reach a deep folder through a descriptor of it. */
function shortSocketPath(folder: string): { socketPath: string; release: () => void } {
  const socketPath = join(folder, SOCKET_NAME);
  if (Buffer.byteLength(socketPath) <= MAX_SOCKET_PATH_BYTES) return { socketPath, release: () => undefined };
  if (process.platform !== 'linux')
    throw invalid(`${socketPath} is too long for a socket; choose a shorter --data-dir`);
  const descriptor = openSync(folder, 'r');
  return { socketPath: `/proc/self/fd/${descriptor}/${SOCKET_NAME}`, release: () => closeSync(descriptor) };
}

export const PERSISTENCE = {
  appendonly: 'yes',
  // What a power cut loses, the agents send again from their spools.
  appendfsync: 'everysec',
  'aof-load-truncated': 'yes',
  save: '',
  // History is packed already, and trying to compress it again at each rewrite of the file is a fifth of Redis's work.
  rdbcompression: 'no',
};

function launchServer(program: string, folder: string, { maxMemoryBytes, log }: PrivateRedisOptions): ServerRun {
  const settings = {
    port: 0,
    unixsocket: SOCKET_NAME,
    unixsocketperm: 700,
    ...PERSISTENCE,
    maxmemory: maxMemoryBytes,
    'maxmemory-policy': 'noeviction',
  };
  const args = Object.entries(settings).flatMap(([name, setting]) => [`--${name}`, String(setting)]);
  // Detached, so that a Ctrl-C, which goes to the whole process group, lets us finish our writes first.
  // Redis refuses to start under a locale that is not installed.
  const server = spawn(program, args, {
    cwd: folder,
    detached: true,
    env: { ...process.env, LC_ALL: 'C' },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  let lastLine = '';
  for (const input of [server.stdout, server.stderr]) {
    createInterface({ input }).on('line', (line) => {
      if (line.trim() !== '') lastLine = line.replace(/^\d+:\w .*? [.*#-] /, '');
      log.debug('redis', { line });
    });
  }
  const dismissGuard = server.pid === undefined ? undefined : stopWithThisProcess(server.pid);
  const run: ServerRun = {
    running: true,
    ended: new Promise<string>((resolveReason) => {
      server.once('error', (error) => resolveReason(messageOf(error)));
      server.once('exit', () => dismissGuard?.());
      server.once('close', (code, signal) => resolveReason(signal ?? `exit code ${code}: ${lastLine}`));
    }).finally(() => (run.running = false)),
    async stop() {
      server.kill('SIGTERM');
      const timer = setTimeout(() => server.kill('SIGKILL'), ANSWER_TIMEOUT_MS);
      await run.ended;
      clearTimeout(timer);
    },
  };
  return run;
}

/** A shell waits on a pipe from us, which closes however we die, and then stops the process. */
function stopWithThisProcess(pid: number): () => void {
  const guard = spawn('/bin/sh', ['-c', 'read -r _; kill "$1"', 'poolstat-redis-guard', String(pid)], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  // Without a shell there is no guard, and the next start replaces what is left behind.
  guard.on('error', () => undefined);
  return () => void guard.kill('SIGKILL');
}

/** Loading a large store takes as long as it takes, so only the server's exit ends the wait. */
async function untilAnswering(run: ServerRun, socketPath: string, folder: string): Promise<void> {
  while (run.running) {
    if ((await ask(socketPath, 'PING')).reply?.startsWith('+PONG')) return;
    await sleep(20);
  }
  const reason = await run.ended;
  const remedy = /append only file|\bAOF\b|\bRDB\b/i.test(reason)
    ? `; if its files are damaged, move the folder away, start again and restore a backup, or keep a copy and run redis-check-aof --fix ${join(folder, MANIFEST_PATH)}, which drops all that follows the damage`
    : '';
  throw new PoolstatError('precondition', `the private Redis in ${folder} did not start (${reason})${remedy}`);
}

/** Two servers must never append to one file. Replacing the old one also applies today's settings. */
async function stopLeftover(socketPath: string, folder: string, log: Logger): Promise<void> {
  const { connected, reply } = await ask(socketPath, 'SHUTDOWN NOSAVE FORCE');
  if (!connected) return;
  if (reply !== '') {
    throw new PoolstatError(
      'conflict',
      `a Redis left running in ${folder} will not stop (${reply?.trim() ?? 'no answer'}); end that process and start again`,
    );
  }
  log.warn('replaced a Redis that an earlier aggregator left running', { folder });
}

/** Sends one command. The reply is empty if the server closed the connection, and undefined if it never answered. */
function ask(socketPath: string, command: string): Promise<{ connected: boolean; reply: string | undefined }> {
  return new Promise((resolveAnswer) => {
    let connected = false;
    const socket = connect(socketPath, () => {
      connected = true;
      socket.write(`${command}\r\n`);
    });
    const finish = (reply: string | undefined): void => {
      resolveAnswer({ connected, reply });
      socket.destroy();
    };
    socket.setTimeout(ANSWER_TIMEOUT_MS, () => finish(undefined));
    socket.on('data', (data) => finish(data.toString()));
    socket.on('error', () => undefined).on('close', () => finish(''));
  });
}
