import { createHash } from 'node:crypto';
import type { Redis } from 'ioredis';
import type { Shard } from './key-layout.js';
import { primariesOf, type RedisClient } from './redis.js';

/** What one Redis primary says about itself. */
export interface ServerInfo {
  version: string;
  /** New at each start, and different on a replica that takes over. */
  runId: string;
  usedBytes: number;
  /** What is used, less the buffers of clients, replicas and the append-only file. */
  dataBytes: number;
  maxBytes: number | undefined;
  evictionPolicy: string;
}

export function mayEvict({ evictionPolicy, maxBytes }: ServerInfo): boolean {
  return evictionPolicy.startsWith('allkeys') || (maxBytes !== undefined && evictionPolicy.startsWith('volatile'));
}

/** A script goes to the server that holds its key. */
const INFO_BY_KEY = "#!lua flags=no-writes\nreturn redis.call('INFO', 'server')";

/** The Redis servers that hold the store. */
export class Servers {
  constructor(private readonly redis: RedisClient) {}

  /** One entry for each primary. */
  info(): Promise<ServerInfo[]> {
    return Promise.all(primariesOf(this.redis).map(readInfo));
  }

  /** The `runId` of the primary that holds a shard. */
  async runIdOf(shard: Shard): Promise<string> {
    return fieldOf((await this.redis.eval(INFO_BY_KEY, 1, shard.key('seen'))) as string, 'run_id');
  }

  /** Changes whenever a primary restarts or is replaced, which is when acknowledged writes can have been lost. */
  async identity(): Promise<string> {
    const runIds = (await this.info()).map(({ runId }) => runId).sort();
    return createHash('sha256').update(runIds.join()).digest('hex').slice(0, 16);
  }
}

function fieldOf(info: string, name: string): string {
  return new RegExp(`^${name}:(.*?)\r?$`, 'm').exec(info)?.[1] ?? '';
}

async function readInfo(primary: Redis): Promise<ServerInfo> {
  const text = (await Promise.all([primary.info('server'), primary.info('memory')])).join('\n');
  const field = (name: string): string => fieldOf(text, name);
  const bufferBytes = Number(field('mem_not_counted_for_evict')) + Number(field('mem_clients_normal'));
  return {
    version: field('valkey_version') || field('redis_version'),
    runId: field('run_id'),
    usedBytes: Number(field('used_memory')),
    dataBytes: Number(field('used_memory')) - bufferBytes,
    maxBytes: Number(field('maxmemory')) || undefined,
    evictionPolicy: field('maxmemory_policy'),
  };
}
