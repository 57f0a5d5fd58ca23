import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../../common/errors.js';
import { PACKAGE_ROOT } from '../../common/package-info.js';
import type { RedisClient } from './redis.js';
import { type Argument, withPacked } from './script-arguments.js';

const BODY = readFileSync(join(PACKAGE_ROOT, 'aggregator/store/lua/transact.lua'), 'utf8');

function script(shebang: string): { source: string; sha: string } {
  const source = `${shebang}\n${BODY}`;
  return { source, sha: createHash('sha1').update(source).digest('hex') };
}

/** With a shebang, a full Redis refuses a script before its first write instead of midway. */
const SCRIPTS = { refuse: script('#!lua'), proceed: script('#!lua flags=allow-oom') };

/** Lua's stack limits a command's arguments. This is even, so that pairs stay together. */
const MAX_ARGUMENTS = 2000;

const ITEMS_PER_GUARD = 5;

/** Guarded writes to the keys of one hash tag, all or nothing. Give a guard a `name` to tell its failure from others. */
export class Transaction {
  private readonly keys = new Map<string, number>();
  private readonly guards: Argument[] = [];
  private readonly writes: Argument[] = [];

  /** An empty string stands for a missing field. */
  expectField(key: string, field: string, value: string | Buffer, name?: string): this {
    return this.guard('field', key, field, value, name);
  }

  expectValue(key: string, value: string, name?: string): this {
    return this.guard('value', key, '', value, name);
  }

  /** That a sorted set has a member. */
  expectMember(key: string, member: Buffer, name?: string): this {
    return this.guard('member', key, '', member, name);
  }

  expectAbsent(key: string, name?: string): this {
    return this.guard('absent', key, '', '', name);
  }

  expectAtMost(key: string, limit: number, name?: string): this {
    return this.guard('at-most', key, '', limit, name);
  }

  write(command: string, key: string, ...args: Argument[]): this {
    this.writes.push(args.length, command, this.indexOf(key), ...args);
    return this;
  }

  /** For a command that takes any number of members, fields or pairs; nothing is written for none. */
  writeEach(command: string, key: string, items: Argument[]): this {
    for (let at = 0; at < items.length; at += MAX_ARGUMENTS) {
      this.write(command, key, ...items.slice(at, at + MAX_ARGUMENTS));
    }
    return this;
  }

  /** Puts a member in the place of any with the same score. ZADD alone would keep both. */
  replaceByScore(key: string, score: number, member: Buffer | string): this {
    return this.write('ZREMRANGEBYSCORE', key, score, score).write('ZADD', key, score, member);
  }

  /**
   * Resolves with the names of the guards that failed: none means that it was written. After a rejection the
   * outcome is unknown. Writes that free memory or are small and vital should `proceed` when Redis is full.
   */
  async run(redis: RedisClient, whenFull: keyof typeof SCRIPTS = 'refuse'): Promise<string[]> {
    if (this.keys.size === 0) return [];
    const { sha, source } = SCRIPTS[whenFull];
    const program = ([this.guards.length / ITEMS_PER_GUARD] as Argument[]).concat(this.guards, this.writes);
    return withPacked(program, async (packed) => {
      const args = [this.keys.size, ...this.keys.keys(), packed];
      try {
        return (await redis.call('evalsha', [sha, ...args])) as string[];
      } catch (error) {
        if (!messageOf(error).startsWith('NOSCRIPT')) throw error;
        return (await redis.call('eval', [source, ...args])) as string[];
      }
    });
  }

  private guard(kind: string, key: string, field: string, expected: Argument, name: string = kind): this {
    this.guards.push(name, kind, this.indexOf(key), field, expected);
    return this;
  }

  private indexOf(key: string): number {
    let index = this.keys.get(key);
    if (index === undefined) this.keys.set(key, (index = this.keys.size + 1));
    return index;
  }
}
