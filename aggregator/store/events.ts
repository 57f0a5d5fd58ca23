import { randomBytes } from 'node:crypto';
import type { EventCategory } from '../../common/formats/events.js';
import { Event } from '../../proto/generated/poolstat/v1/events.js';
import { encode } from '../../proto/rpc.js';
import { globalKey, type Shard, type Sharded, shardsOf } from './key-layout.js';
import type { RedisClient } from './redis.js';
import { Transaction } from './transaction.js';

/** Where an event is kept: in a shard if one of its nodes reported it, and otherwise with the global keys. */
export type EventScope = Shard | 'global';

/** The start of a scope's keys. */
export function prefixOf(scope: EventScope): string {
  return scope === 'global' ? globalKey('') : scope.prefix;
}

export function feedKey(scope: EventScope): string {
  return `${prefixOf(scope)}events:feed`;
}

const bodiesKey = (scope: EventScope): string => `${prefixOf(scope)}events`;
const byEndKey = (scope: EventScope): string => `${prefixOf(scope)}events:by-end`;

const CONDITIONS = globalKey('events:conditions');
const FEED_LENGTH = 10_000;
const CHUNK = 1000;

export type EventDraft = { category: EventCategory } & Pick<Event, 'kind' | 'severity' | 'message'> &
  Partial<Omit<Event, 'id'>>;

/** Stores a new event, or the end of an open one, and announces it on the scope's feed. */
export function putEvent(transaction: Transaction, scope: EventScope, event: Event): void {
  const bytes = rewriteEvent(transaction, scope, event);
  transaction.write('XADD', feedKey(scope), 'MAXLEN', '~', FEED_LENGTH, '*', 'event', bytes);
}

/** Stores an event without announcing it, and gives its bytes. */
export function rewriteEvent(transaction: Transaction, scope: EventScope, event: Event): Buffer {
  const bytes = encode(Event, event);
  transaction
    .write('HSET', bodiesKey(scope), event.id, bytes)
    .write('ZADD', byEndKey(scope), event.endMs ?? '+inf', event.id);
  return bytes;
}

export function removeEvent(transaction: Transaction, scope: EventScope, { id }: Event): void {
  transaction.write('HDEL', bodiesKey(scope), id).write('ZREM', byEndKey(scope), id);
}

export function eventScopes(pools: readonly Sharded[]): EventScope[] {
  return ['global', ...pools.flatMap(shardsOf)];
}

export class EventStore {
  constructor(private readonly redis: RedisClient) {}

  /** Records something that is over as soon as it happens, such as an operator's change. */
  async record(draft: EventDraft, nowMs: number): Promise<void> {
    const id = `${draft.kind}/${nowMs}-${randomBytes(4).toString('hex')}`;
    const transaction = new Transaction();
    putEvent(transaction, 'global', Event.create({ ...draft, id, startMs: nowMs, endMs: nowMs }));
    await transaction.run(this.redis, 'proceed');
  }

  /**
   * Given every condition that one check finds now, by a key of its own, opens an event for each new one and ends
   * those that no longer hold. Harmless to repeat, and to run on several aggregators.
   */
  async reconcile(check: string, holding: ReadonlyMap<string, EventDraft>, nowMs: number): Promise<void> {
    const before = (await this.redis.hget(CONDITIONS, check)) ?? '';
    const open = new Map(before === '' ? [] : (JSON.parse(before) as [key: string, id: string][]));
    const ended = [...open].filter(([key]) => !holding.has(key));
    const begun = [...holding].filter(([key]) => !open.has(key));
    if (ended.length === 0 && begun.length === 0) return;

    const transaction = new Transaction();
    transaction.expectField(CONDITIONS, check, before);
    const endedIds = ended.map(([, id]) => id);
    for (const event of await this.load('global', endedIds)) {
      putEvent(transaction, 'global', { ...event, endMs: Math.max(nowMs, event.startMs) });
    }
    for (const [key] of ended) open.delete(key);
    for (const [key, draft] of begun) {
      open.set(key, `${check}/${key}/${nowMs}`);
      putEvent(transaction, 'global', Event.create({ startMs: nowMs, ...draft, id: open.get(key) }));
    }
    if (open.size === 0) transaction.write('HDEL', CONDITIONS, check);
    else transaction.write('HSET', CONDITIONS, check, JSON.stringify([...open]));
    await transaction.run(this.redis, 'proceed');
  }

  /** The events of some scopes that had not ended before `sinceMs` and pass the test; Infinity gives the open ones. */
  async since(scopes: EventScope[], sinceMs: number, test: (event: Event) => boolean): Promise<Event[]> {
    const inScope = async (scope: EventScope): Promise<Event[]> => {
      const min = sinceMs === Infinity ? '+inf' : sinceMs;
      return this.load(scope, await this.redis.zrangebyscore(byEndKey(scope), min, '+inf'), test);
    };
    return (await Promise.all(scopes.map(inScope))).flat();
  }

  /** A scope's starts and ends in the order that they were stored, after a position ("0" for all that are kept). */
  async feed(scope: EventScope, after: string, count: number): Promise<{ position: string; event: Event }[]> {
    const entries = await this.redis.xrangeBuffer(feedKey(scope), `(${after}`, '+', 'COUNT', count);
    return entries.map(([id, fields]) => ({ position: id.toString(), event: Event.decode(fields[1]!) }));
  }

  async trim(scope: EventScope, beforeMs: number): Promise<void> {
    for (let more = true; more;) {
      const ids = await this.redis.zrangebyscore(byEndKey(scope), '-inf', `(${beforeMs}`, 'LIMIT', 0, CHUNK);
      more = ids.length === CHUNK;
      await new Transaction()
        .writeEach('HDEL', bodiesKey(scope), ids)
        .writeEach('ZREM', byEndKey(scope), ids)
        .write('XTRIM', feedKey(scope), 'MINID', Math.max(0, beforeMs))
        .run(this.redis, 'proceed');
    }
  }

  private async load(scope: EventScope, ids: string[], test: (event: Event) => boolean = () => true): Promise<Event[]> {
    const events: Event[] = [];
    for (let at = 0; at < ids.length; at += CHUNK) {
      const bodies = await this.redis.hmgetBuffer(bodiesKey(scope), ...ids.slice(at, at + CHUNK));
      events.push(...bodies.flatMap((bytes) => (bytes ? Event.decode(bytes) : [])).filter(test));
    }
    return events;
  }
}
