import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { Redis } from 'ioredis';
import { onCleanup, temporaryDir } from './cleanup.js';
import { type Running, start } from './processes.js';

export interface TestRedis {
  url: string;
  port: number;
  /** Where it keeps its files. It keeps none unless given `--appendonly yes` or told to SAVE. */
  dir: string;
  /** The current run, for signals such as SIGSTOP. */
  running: Running;
  /** Runs one command on a connection of its own. */
  call(command: string, ...args: (string | number)[]): Promise<unknown>;
  /** Ends it and waits until it is gone. */
  kill(signal?: NodeJS.Signals): Promise<void>;
  /** Kills it if it still runs, and starts it on the same port and folder. */
  restart(): Promise<void>;
}

/** A loopback port that was free a moment ago. */
export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** A client of the test's own, for looking into a single Redis. It is closed when the test file ends. */
export function connectTo(url: string): Redis {
  const client = new Redis(url);
  // The server may be stopped first, and a command that fails says so itself.
  client.on('error', () => undefined);
  onCleanup(() => client.disconnect());
  return client;
}

/** Starts a real Redis on a free loopback port. It is stopped when the test file ends. */
export async function startRedis(extraArgs: string[] = []): Promise<TestRedis> {
  const dir = temporaryDir();
  const launch = async (port: number) => {
    const args = ['--bind', '127.0.0.1', '--port', String(port), '--dir', dir, '--save', '', ...extraArgs];
    const running = start(process.env.POOLSTAT_REDIS_SERVER ?? 'redis-server', args, { env: { LC_ALL: 'C' } });
    await running.waitForOutput(/Ready to accept connections/);
    return running;
  };
  for (let attempt = 1; ; attempt++) {
    const port = await freePort();
    const running = await launch(port).catch((error) => {
      // Another process can take the port first.
      if (attempt === 5 || !/already in use/.test(error.message)) throw error;
    });
    if (!running) continue;
    const redis: TestRedis = {
      url: `redis://127.0.0.1:${port}`,
      port,
      dir,
      running,
      async call(command, ...args) {
        const client = new Redis(redis.url, { retryStrategy: null, disconnectTimeout: 0 }).on('error', () => undefined);
        return client.call(command, ...args).finally(() => client.disconnect());
      },
      async kill(signal = 'SIGKILL') {
        await redis.running.stop(signal);
      },
      async restart() {
        await redis.kill();
        redis.running = await launch(port);
      },
    };
    return redis;
  }
}
