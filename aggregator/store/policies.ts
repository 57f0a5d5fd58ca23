import { DEFAULT_POLICY, type Policy } from '../model/policy.js';
import { globalKey } from './key-layout.js';
import { Records } from './records.js';
import type { RedisClient } from './redis.js';
import { Transaction } from './transaction.js';

/** A policy, with the full definitions of the groups that its rules were made from. */
export interface PoolConfig extends Policy {
  /** Counts the changes, from 1. */
  revision: number;
  /** JSON data that the groups feature gives its meaning. */
  groupDefinitions: unknown[];
}

export type ConfigChange = Partial<Pick<PoolConfig, 'busyPercent' | 'groups' | 'groupDefinitions'>>;

const INITIAL: PoolConfig = { ...DEFAULT_POLICY, revision: 0, groupDefinitions: [] };
const historyKey = (pool: string): string => globalKey(`policies:history:${pool}`);

/** Each pool's accounting policy, now and in the past. The past never changes, so neither do past bills. */
export class PolicyStore {
  private readonly latest: Records<PoolConfig>;
  private readonly histories = new Map<string, { of: PoolConfig; policies: Policy[] }>();

  constructor(private readonly redis: RedisClient) {
    this.latest = new Records(redis, 'policies');
  }

  async current(pool: string): Promise<PoolConfig> {
    return (await this.latest.all()).get(pool) ?? INITIAL;
  }

  /** Oldest first, for `policyAt`. */
  async history(pool: string): Promise<readonly Policy[]> {
    const current = await this.current(pool);
    if (current === INITIAL) return [];
    let cached = this.histories.get(pool);
    if (cached?.of !== current) {
      const texts = await this.redis.zrange(historyKey(pool), '0', '-1');
      this.histories.set(pool, (cached = { of: current, policies: texts.map((text) => JSON.parse(text) as Policy) }));
    }
    return cached.policies;
  }

  /** Applies from now on. `change` runs again if another edit gets in between; to change nothing it returns undefined. */
  async update(
    pool: string,
    nowMs: number,
    change: (current: PoolConfig) => ConfigChange | undefined | Promise<ConfigChange | undefined>,
  ): Promise<PoolConfig> {
    const stored = await this.latest.update(pool, async (before, transaction) => {
      const current = before ?? INITIAL;
      const changes = await change(current);
      if (!changes) return before;
      const effectiveMs = Math.max(nowMs, current.effectiveMs + 1);
      const next: PoolConfig = { ...current, ...changes, effectiveMs, revision: current.revision + 1 };
      const policy: Policy = { effectiveMs, busyPercent: next.busyPercent, groups: next.groups };
      transaction.write('ZADD', historyKey(pool), effectiveMs, JSON.stringify(policy));
      return next;
    });
    return stored ?? INITIAL;
  }

  /** A change that a wrong clock dated after `cutMs` applies from now. Every later change would wait behind it. */
  async redate(pool: string, nowMs: number, cutMs: number): Promise<void> {
    await this.latest.update(pool, (current, transaction) => {
      if (!current || current.effectiveMs <= cutMs) return current;
      const policy: Policy = { effectiveMs: nowMs, busyPercent: current.busyPercent, groups: current.groups };
      transaction
        .write('ZREMRANGEBYSCORE', historyKey(pool), nowMs, '+inf')
        .write('ZADD', historyKey(pool), nowMs, JSON.stringify(policy));
      return { ...current, effectiveMs: nowMs };
    });
  }

  /** Drops the policies that had been replaced by `beforeMs`. */
  async trim(pool: string, beforeMs: number): Promise<void> {
    const inForce = (await this.history(pool)).findLast(({ effectiveMs }) => effectiveMs < beforeMs);
    if (!inForce) return;
    const transaction = new Transaction().write('ZREMRANGEBYSCORE', historyKey(pool), 0, `(${inForce.effectiveMs}`);
    await transaction.run(this.redis, 'proceed');
  }
}
