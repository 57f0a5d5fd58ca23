import type { Coverage } from '../../../proto/generated/poolstat/v1/usage.js';
import type { Context } from '../../core/context.js';
import { type NodeStatus, readyForMs, statusOf } from '../../model/node-status.js';
import type { NodeRecord } from '../../store/directory.js';
import type { PoolRecord } from '../../store/pools.js';

/** The nodes of a pool that should be reporting. */
interface ExpectedNodes {
  active: Map<string, NodeRecord>;
  shortestIntervalMs: number;
  simulated: boolean;
}

/** By the directory's own array, so that an answer's cost does not grow with the nodes while none joins or leaves. */
const expectedByRecords = new WeakMap<readonly NodeRecord[], ExpectedNodes>();

async function expectedNodesOf({ store }: Context, pool: PoolRecord): Promise<ExpectedNodes> {
  const records = await store.directory.inPool(pool.name);
  let expected = expectedByRecords.get(records);
  if (!expected) {
    const active = records.filter(({ state }) => state === 'active');
    expected = {
      active: new Map(active.map((record) => [record.name, record])),
      shortestIntervalMs: active.reduce((shortest, { intervalMs }) => Math.min(shortest, intervalMs), 60_000),
      simulated: records.some(({ simulated }) => simulated),
    };
    expectedByRecords.set(records, expected);
  }
  return expected;
}

export interface SilentNode {
  record: NodeRecord;
  status: NodeStatus;
  lastReportMs: number | undefined;
}

/**
 * A node that has connected and not yet reported is late, until it has had the time to be down. The last `unheardMs`,
 * in which the store took no reports, can make a node late but not down.
 */
export function statusAt(
  record: NodeRecord,
  lastReportMs: number | undefined,
  nowMs: number,
  unheardMs: number = 0,
): NodeStatus {
  if (lastReportMs !== undefined && statusOf(nowMs - lastReportMs, record.intervalMs) === 'ready') return 'ready';
  const silentMs = nowMs - (lastReportMs ?? record.claim?.sinceMs ?? record.createdMs);
  return statusOf(silentMs - unheardMs, record.intervalMs) === 'down' ? 'down' : 'late';
}

/** The pool's active nodes that are late or down. */
export async function silentNodes(context: Context, pool: PoolRecord): Promise<SilentNode[]> {
  return silentAmong(context, pool, await expectedNodesOf(context, pool));
}

async function silentAmong(
  context: Context,
  pool: PoolRecord,
  { active, shortestIntervalMs }: ExpectedNodes,
): Promise<SilentNode[]> {
  const nowMs = context.now();
  const silent: SilentNode[] = [];
  for (const [name, seenMs] of await context.store.views.silentSince(pool, nowMs - readyForMs(shortestIntervalMs))) {
    const record = active.get(name);
    const lastReportMs = seenMs || undefined;
    const status = record ? statusAt(record, lastReportMs, nowMs, context.store.writes.unheardMs()) : 'ready';
    if (record && status !== 'ready') silent.push({ record, status, lastReportMs });
  }
  return silent;
}

export async function coverageOf(context: Context, pools: PoolRecord[]): Promise<Coverage> {
  const coverage: Coverage = { asOfMs: context.now(), nodesReporting: 0, nodesExpected: 0, simulated: false };
  for (const pool of pools) {
    // One list for both counts: nodes may join between two reads of it.
    const expected = await expectedNodesOf(context, pool);
    const { active, simulated } = expected;
    coverage.nodesExpected += active.size;
    coverage.nodesReporting += active.size - (await silentAmong(context, pool, expected)).length;
    coverage.simulated ||= simulated;
  }
  return coverage;
}

export function coverageOfNode(record: NodeRecord, status: string, nowMs: number): Coverage {
  const expected = record.state === 'active' ? 1 : 0;
  return {
    asOfMs: nowMs,
    nodesExpected: expected,
    nodesReporting: status === 'ready' ? expected : 0,
    simulated: record.simulated,
  };
}
