import { createHash } from 'node:crypto';
import type { Redis } from 'ioredis';
import { primariesOf, type RedisClient } from './redis.js';

/** What one Redis primary says about itself. */
export interface ServerInfo {
  version: string;
  /** New at each start, and different on a replica that takes over. */
  runId: string;
  usedBytes: number;
  maxBytes: number | undefined;
  evictionPolicy: string;
}

/** The Redis servers that hold the store. */
export class Servers {
  constructor(private readonly redis: RedisClient) {}

  /** One entry for each primary. */
  info(): Promise<ServerInfo[]> {
    return Promise.all(primariesOf(this.redis).map(readInfo));
  }

  /** Changes whenever a primary restarts or is replaced, which is when acknowledged writes can have been lost. */
  async identity(): Promise<string> {
    const runIds = (await this.info()).map(({ runId }) => runId).sort();
    return createHash('sha256').update(runIds.join()).digest('hex').slice(0, 16);
  }
}

async function readInfo(primary: Redis): Promise<ServerInfo> {
  const text = (await Promise.all([primary.info('server'), primary.info('memory')])).join('\n');
  const field = (name: string): string => new RegExp(`^${name}:(.*?)\r?$`, 'm').exec(text)?.[1] ?? '';
  return {
    version: field('valkey_version') || field('redis_version'),
    runId: field('run_id'),
    usedBytes: Number(field('used_memory')),
    maxBytes: Number(field('maxmemory')) || undefined,
    evictionPolicy: field('maxmemory_policy'),
  };
}
