import { PoolstatError } from '../../common/errors.js';
import { SchedulerRecord, type WaitingJob } from '../../proto/generated/poolstat/v1/schedulers.js';
import { encode } from '../../proto/rpc.js';
import type { Tallies } from '../model/tally.js';
import { schedulersKey } from './key-layout.js';
import type { Lease } from './leases.js';
import type { RedisClient } from './redis.js';
import { addTallies, unpackTally } from './tallies.js';
import { Transaction } from './transaction.js';

const MAX_SCHEDULERS = 32;
const STEPS_PER_READ = 500;
const MEMORY_KEPT_MS = 24 * 3_600_000;

export const SCHEDULER_STEPS_SECONDS = [60, 300, 3600] as const;
export type SchedulerStep = (typeof SCHEDULER_STEPS_SECONDS)[number];

const historyKey = (pool: string, scheduler: string, step: SchedulerStep): string =>
  schedulersKey(pool, `history:${step}:${scheduler}`);

/** What one write does to one scheduler. */
export interface SchedulerUpdate {
  newest: SchedulerRecord;
  history: Map<SchedulerStep, Tallies>;
}

/** What a poller writes along with its records. */
export interface PollCommit {
  lease: Pick<Lease, 'fence'>;
  poller: string;
  /** What its next poll, on any aggregator, counts increases from. */
  memory: string;
  /** Schedulers that turned out not to exist. */
  remove: string[];
}

/** Each scheduler's newest record, and the sums of its records by time. */
export class SchedulerStore {
  constructor(private readonly redis: RedisClient) {}

  /** The time of each scheduler's newest record. */
  async times(pool: string): Promise<Map<string, number>> {
    const times = await this.redis.hgetall(schedulersKey(pool, 'times'));
    return new Map(Object.entries(times).map(([name, timeMs]) => [name, Number(timeMs)]));
  }

  /** In name order, without their latencies and waiting jobs. */
  async newest(pool: string): Promise<SchedulerRecord[]> {
    const records = (await this.redis.hvalsBuffer(schedulersKey(pool, 'newest'))).map((bytes) =>
      SchedulerRecord.decode(bytes),
    );
    return records.sort((a, b) => (a.scheduler < b.scheduler ? -1 : 1));
  }

  async waitingJobs(pool: string, scheduler: string): Promise<WaitingJob[]> {
    const bytes = await this.redis.hgetBuffer(schedulersKey(pool, 'waiting'), scheduler);
    return bytes ? SchedulerRecord.decode(bytes).waitingJobs : [];
  }

  pollMemory(pool: string, poller: string): Promise<string | null> {
    return this.redis.get(schedulersKey(pool, `memory:${poller}`));
  }

  /** The steps that start in [sinceMs, untilMs), oldest first, read some at a time. */
  async *history(
    pool: string,
    scheduler: string,
    step: SchedulerStep,
    { sinceMs, untilMs }: { sinceMs: number; untilMs: number },
  ): AsyncGenerator<{ timeMs: number; rows: Record<string, number[]> }> {
    const key = historyKey(pool, scheduler, step);
    for (let fromMs = sinceMs, more = true; more;) {
      const members = await this.redis.zrangebyscoreBuffer(key, fromMs, `(${untilMs}`, 'LIMIT', 0, STEPS_PER_READ);
      const steps = members.map(unpackTally);
      yield* steps;
      more = steps.length === STEPS_PER_READ;
      if (more) fromMs = steps.at(-1)!.timeMs + 1;
    }
  }

  /** All or nothing. False if another writer has got in since `times` was read, or the lease is lost. */
  async write(
    pool: string,
    times: ReadonlyMap<string, number>,
    updates: SchedulerUpdate[],
    poll?: PollCommit,
  ): Promise<boolean> {
    if (new Set([...times.keys(), ...updates.map(({ newest }) => newest.scheduler)]).size > MAX_SCHEDULERS) {
      throw new PoolstatError('limit', `pool ${pool} can have at most ${MAX_SCHEDULERS} schedulers`);
    }
    const transaction = new Transaction();
    for (const { newest, history } of updates) {
      const { scheduler, timeMs, waitingJobs } = newest;
      transaction.expectField(schedulersKey(pool, 'times'), scheduler, String(times.get(scheduler) ?? ''));
      const figures = encode(SchedulerRecord, { ...newest, latencies: [], waitingJobs: [] });
      const waiting = encode(SchedulerRecord, { ...SchedulerRecord.create(), waitingJobs });
      transaction
        .write('HSET', schedulersKey(pool, 'times'), scheduler, timeMs)
        .write('HSET', schedulersKey(pool, 'newest'), scheduler, figures)
        .write('HSET', schedulersKey(pool, 'waiting'), scheduler, waiting);
      for (const [step, tallies] of history) addTallies(transaction, historyKey(pool, scheduler, step), tallies);
    }
    if (poll) {
      poll.lease
        .fence(transaction)
        .write('SET', schedulersKey(pool, `memory:${poll.poller}`), poll.memory, 'PX', MEMORY_KEPT_MS);
      for (const scheduler of poll.remove) remove(transaction, pool, scheduler);
    }
    return (await transaction.run(this.redis)).length === 0;
  }

  /** Drops what a clock that was ahead has dated after a time. Newer records would be refused, or dated after it. */
  async dropAfter(pool: string, nowMs: number, cutMs: number): Promise<void> {
    const transaction = new Transaction();
    for (const [scheduler, timeMs] of await this.times(pool)) {
      if (timeMs <= cutMs) continue;
      transaction
        .expectField(schedulersKey(pool, 'times'), scheduler, String(timeMs))
        .write('HSET', schedulersKey(pool, 'times'), scheduler, nowMs)
        .write('HDEL', schedulersKey(pool, 'newest'), scheduler)
        .write('HDEL', schedulersKey(pool, 'waiting'), scheduler);
      for (const step of SCHEDULER_STEPS_SECONDS) {
        transaction.write('ZREMRANGEBYSCORE', historyKey(pool, scheduler, step), `(${cutMs}`, '+inf');
      }
    }
    await transaction.run(this.redis, 'proceed');
  }

  /** Drops each step's history from before its cutoff, and the schedulers that have none left. */
  async trim(pool: string, cutoffsMs: Record<SchedulerStep, number>): Promise<void> {
    const transaction = new Transaction();
    for (const [scheduler, timeMs] of await this.times(pool)) {
      for (const step of SCHEDULER_STEPS_SECONDS) {
        transaction.write('ZREMRANGEBYSCORE', historyKey(pool, scheduler, step), '-inf', `(${cutoffsMs[step]}`);
      }
      if (timeMs >= Math.min(...Object.values(cutoffsMs))) continue;
      transaction.expectField(schedulersKey(pool, 'times'), scheduler, String(timeMs));
      remove(transaction, pool, scheduler);
    }
    await transaction.run(this.redis, 'proceed');
  }
}

function remove(transaction: Transaction, pool: string, scheduler: string): void {
  for (const hash of ['times', 'newest', 'waiting']) transaction.write('HDEL', schedulersKey(pool, hash), scheduler);
  for (const step of SCHEDULER_STEPS_SECONDS) transaction.write('UNLINK', historyKey(pool, scheduler, step));
}
