import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { KEY_PREFIX, shardsOf } from '../aggregator/store/key-layout.js';
import { PERSISTENCE } from '../aggregator/store/private-redis.js';
import { Client } from '../client/client.js';
import { ensureRedisServer } from '../cli/local/fetch-redis.js';
import { connectionSettings } from '../common/connection.js';
import { defaultSettings } from '../common/settings.js';
import { MINUTE_MS } from '../common/units.js';
import { type Fleet, type FleetNode, nodesOf, type Span } from './fleet.js';
import { type Certificate, connectionTo, urlOf } from './http.js';
import { LoadAgent } from './load-agent.js';
import { entryPoint, freePort, type Scope, totalCpuMs, until } from './processes.js';
import { say } from './results.js';

export const POOL = { name: 'p0', shards: 8 };
const CONNECTING_AT_ONCE = 200;
const CONNECTING_TRIES = 3;
/** The first reports, which carry the facts, are left out of a backlog's cost. */
const WARM_UP_REPORTS = 3;

interface StackOptions {
  /** Turns TLS on. Only `connect` speaks it. */
  certificate?: Certificate;
  /** Redis loads the snapshot that is there, and writes no append-only file. */
  redisFolder?: string;
  beforeAggregator?: (socket: string, redis: Redis) => Promise<void>;
}

/** With the private Redis's persistence. */
export function redisArguments(settings: Record<string, string | number>): string[] {
  return Object.entries({ ...PERSISTENCE, ...settings }).flatMap(([name, setting]) => [`--${name}`, `${setting}`]);
}

export function clientOf(scope: Scope, grpc: string, keyFile: string): Client {
  const [host, port] = grpc.split(':') as [string, string];
  const connection = { ...defaultSettings(connectionSettings), keyFile };
  const client = new Client({ ...connection, address: { host, port: Number(port) }, timeoutMs: 2 * MINUTE_MS });
  scope.defer(() => client.close());
  return client;
}

/** The nodes go to the aggregators in turn. */
export async function connectFleet(
  scope: Scope,
  aggregators: { grpc: string; certificate?: Certificate }[],
  key: string,
  fleet: Fleet,
  intervalMs: number,
): Promise<LoadAgent[]> {
  const agents: LoadAgent[] = [];
  scope.defer(() => agents.forEach((agent) => agent.close()));
  const connect = async (node: FleetNode, at: number): Promise<void> => {
    // As an agent would, it tries again: an aggregator connects to a Cluster's primary only when it first needs it.
    for (let tries = 1; ; tries++) {
      agents[at]?.close();
      agents[at] = new LoadAgent(aggregators[at % aggregators.length]!, key, node, intervalMs);
      try {
        return await agents[at].connect(POOL.name);
      } catch (error) {
        if (tries === CONNECTING_TRIES) throw error;
      }
    }
  };
  const nodes = nodesOf(fleet);
  for (let first = 0; first < nodes.length; first += CONNECTING_AT_ONCE)
    await Promise.all(nodes.slice(first, first + CONNECTING_AT_ONCE).map((node, at) => connect(node, first + at)));
  return agents;
}

export async function startAggregator(
  scope: Scope,
  folder: string,
  redisUrl: string,
  certificate?: Certificate,
): Promise<{ pid: number; grpc: string; http: string }> {
  const [grpc, http] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const args = [
    ...['--grpc-listen', grpc, '--http-listen', http],
    ...['--data-dir', folder, '--redis-url', redisUrl, '--log-level', 'error'],
    ...(certificate ? ['--force-tls', '--tls-cert-file', certificate.file, '--tls-key-file', certificate.keyFile] : []),
  ];
  const nodeFlags = process.env.POOLSTAT_BENCH_NODE_FLAGS?.split(' ') ?? [];
  const { pid } = scope.start(process.execPath, [...nodeFlags, entryPoint('aggregator'), ...args], {
    stdio: 'inherit',
  });
  await until('the aggregator', () => connectionTo(scope, http, certificate)('/readyz'));
  return { pid, grpc, http };
}

/** The real aggregator with keys on, over a real Redis that writes its append-only file, as the private one does. */
export class Stack {
  private constructor(
    private readonly scope: Scope,
    readonly pids: { aggregator: number; redis: number },
    readonly grpc: string,
    readonly url: string,
    readonly keyFile: string,
    readonly redis: Redis,
    readonly certificate: Certificate | undefined,
  ) {}

  static async start(scope: Scope, { certificate, redisFolder, beforeAggregator }: StackOptions = {}): Promise<Stack> {
    const folder = scope.folder();
    const socket = join(folder, 'redis.sock');
    const storage = { dir: redisFolder ?? folder, appendonly: redisFolder ? 'no' : 'yes' };
    const redisArgs = redisArguments({ port: 0, unixsocket: socket, ...storage });
    const redisPid = scope.start(await ensureRedisServer(undefined, say), redisArgs).pid;
    await until('Redis', () => existsSync(socket));
    const redis = new Redis(socket);
    scope.defer(() => redis.disconnect());
    await redis.ping();
    await beforeAggregator?.(socket, redis);
    const { pid, grpc, http } = await startAggregator(scope, folder, socket, certificate);
    return new Stack(
      scope,
      { aggregator: pid, redis: redisPid },
      grpc,
      urlOf(http, certificate),
      join(folder, 'admin.key'),
      redis,
      certificate,
    );
  }

  get key(): string {
    return readFileSync(this.keyFile, 'utf8').trim();
  }

  client(): Client {
    return clientOf(this.scope, this.grpc, this.keyFile);
  }

  async get(path: string, signal?: AbortSignal): Promise<ArrayBuffer> {
    const response = await fetch(this.url + path, { headers: { authorization: `Bearer ${this.key}` }, signal });
    if (!response.ok) throw new Error(`${path} answered ${response.status}: ${await response.text()}`);
    return response.arrayBuffer();
  }

  cpuMs(): { aggregator: number; redis: number } {
    return { aggregator: totalCpuMs(this.pids.aggregator), redis: totalCpuMs(this.pids.redis) };
  }

  connect(fleet: Fleet, intervalMs: number): Promise<LoadAgent[]> {
    return connectFleet(this.scope, [this], this.key, fleet, intervalMs);
  }

  /** Sends history flat out, and gives the CPU a report of both processes, with roll-ups, ledger and compaction done. */
  async ingest(
    agents: LoadAgent[],
    { endMs, intervalMs, reports }: Span,
  ): Promise<{ aggregator: number; redis: number }> {
    const startMs = endMs - reports * intervalMs;
    const warmMs = startMs + WARM_UP_REPORTS * intervalMs;
    await this.sendAll(agents, startMs, warmMs);
    const before = this.cpuMs();
    // In rounds, so that the nodes move through time together.
    for (let fromMs = warmMs; fromMs < endMs; fromMs += 10 * intervalMs) {
      await this.sendAll(agents, fromMs, Math.min(endMs, fromMs + 10 * intervalMs));
    }
    await this.settle();
    const after = this.cpuMs();
    const each = (cpuMs: number): number => (cpuMs * 1000) / ((reports - WARM_UP_REPORTS) * agents.length);
    return { aggregator: each(after.aggregator - before.aggregator), redis: each(after.redis - before.redis) };
  }

  /** Does not wait five minutes for the last reports to be compacted: it makes them due, and waits for all the work. */
  async settle(): Promise<void> {
    const done = async (): Promise<boolean> => {
      let waiting = 0;
      for (const shard of shardsOf(POOL)) {
        const nodes = await this.redis.zrange(shard.key('due'), '0', '-1');
        if (nodes.length > 0) await this.redis.zadd(shard.key('due'), 'XX', ...nodes.flatMap((node) => [0, node]));
        const minutes = await this.redis.hkeys(shard.key('dirty'));
        waiting += nodes.length + minutes.filter((minuteMs) => Number(minuteMs) < Date.now() - 3 * MINUTE_MS).length;
      }
      return waiting === 0;
    };
    await until('compaction', done, 10 * MINUTE_MS);
  }

  /** Redis's own count, less its connections' buffers. */
  async storedBytes(): Promise<number> {
    const info = await this.redis.info('memory');
    const field = (name: string): number => Number(new RegExp(`^${name}:(\\d+)`, 'm').exec(info)?.[1]);
    return field('used_memory') - field('mem_clients_normal') - field('mem_aof_buffer');
  }

  /** By the kind of key: "blocks", "slots" and so on. */
  async bytesByKind(): Promise<Map<string, number>> {
    const sizes = new Map<string, number>();
    for (const key of await this.redis.keys(`${KEY_PREFIX}*`)) {
      const kind = /}:([^:]+)/.exec(key)![1]!;
      sizes.set(kind, (sizes.get(kind) ?? 0) + (await this.bytesOfKey(key)));
    }
    return sizes;
  }

  /** Of the keys that match a pattern. */
  async bytesOf(pattern: string): Promise<number> {
    let bytes = 0;
    for (const key of await this.redis.keys(pattern)) bytes += await this.bytesOfKey(key);
    return bytes;
  }

  private async bytesOfKey(key: string): Promise<number> {
    return Number(await this.redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0));
  }

  private async sendAll(agents: LoadAgent[], fromMs: number, toMs: number): Promise<void> {
    const queue = agents.values();
    const worker = async (): Promise<void> => {
      for (const agent of queue) await agent.send(fromMs, toMs);
    };
    await Promise.all(Array.from({ length: Math.min(agents.length, 1000) }, worker));
  }
}
