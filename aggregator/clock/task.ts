import { SECOND_MS } from '../../common/units.js';
import { MAX_AHEAD_MS } from '../../proto/rpc.js';
import type { Context, Task } from '../core/context.js';
import { highestFloorMs, type Proposal } from '../model/clock.js';
import { shardsOf } from '../store/key-layout.js';
import { findTimeAhead, removeMisdated } from './misdated.js';

/** The store is looked over this often for what another aggregator has misdated. */
const INSPECT_EVERY_MS = 10 * SECOND_MS;

/** Sets the clock by what the last run left in the store. It must be done before anything is dated. */
export async function resumeClock({ clock, store }: Pick<Context, 'clock' | 'store'>): Promise<void> {
  const pools = [...(await store.pools.all()).values()];
  clock.resume(await store.clockRecord.read(), await store.future.newestReportMs(pools));
}

/** Settles the clock's doubts, repairs what a wrong clock has left in the store, and records the time for the next run. */
export function clockTask(context: Context): Task {
  const { clock, store, log } = context;
  let inspectedMs = -Infinity;
  let wasWrong = false;

  async function announce(): Promise<void> {
    const message = clock.concern();
    if (wasWrong === (message !== undefined)) return;
    wasWrong = !wasWrong;
    if (!message) return log.info("the aggregator's clock is trusted again");
    log.warn(message);
    await store.events.record({ category: 'store', kind: 'clock-wrong', severity: 'warning', message }, clock.nowMs());
  }

  return {
    name: 'clock',
    intervalMs: 1000,
    async run() {
      const proposal = clock.review();
      await announce();
      const isDue = proposal && Math.abs(proposal.timeMs - inspectedMs) >= INSPECT_EVERY_MS;
      if (isDue && (await settle(context, proposal))) inspectedMs = proposal.timeMs;
      const record = clock.toRecord();
      if (record) await store.clockRecord.write(record);
    },
  };
}

/** Lets a time stand if the store allows, and repairs what is dated after it. False if it should be tried again at once. */
async function settle(context: Context, proposal: Proposal): Promise<boolean> {
  const { clock, store, log } = context;
  const { timeMs, isJump } = proposal;
  // Time that was found to be rightly counted stays so, whatever gaps lie in it.
  if (timeMs + MAX_AHEAD_MS < (clock.countedUntilMs ?? 0) && !isJump) return true;
  const ahead = await findTimeAhead(context, timeMs);
  if (!clock.follow(proposal, ahead) || (ahead && !ahead.misdated)) return true;
  if (ahead && !(await removeMisdated(context, timeMs))) return false;
  const floorMs = highestFloorMs(timeMs);
  for (const pool of (await store.pools.all()).values()) {
    await store.schedulers.dropAfter(pool.name, timeMs, timeMs + 2 * MAX_AHEAD_MS);
    const lowered = await Promise.all(shardsOf(pool).map((shard) => store.future.lowerSlotFloor(shard, floorMs)));
    if (lowered.includes(true)) log.warn('a clock that was ahead had closed a pool to reports', { pool: pool.name });
  }
  return true;
}
