import type { DeviceCell } from '../../../proto/generated/poolstat/v1/devices.js';
import { DeliveryCounts, Node } from '../../../proto/generated/poolstat/v1/nodes.js';
import { Facts, Sample } from '../../../proto/generated/poolstat/v1/report.js';
import { KnownFacts } from '../../../proto/known-facts.js';
import type { Context } from '../../core/context.js';
import type { PlacedNode } from '../../core/scope.js';
import type { NodeStatus } from '../../model/node-status.js';
import { maintenanceEndMs } from '../../model/node-stays.js';
import { attributeReport, emptyDeviceCounts, type NodeAttribution } from '../../model/totals/attribution.js';
import { isInTrouble, NEARLY_FULL_PERCENT, resourcesUsedTo } from '../../model/totals/fullness.js';
import type { NodeRecord } from '../../store/directory.js';
import type { PoolRecord } from '../../store/pools.js';
import type { View } from '../../store/views.js';
import { statusAt } from './coverage.js';

/** A node's newest report, attributed. Check `status` before passing any of its use off as current. */
export interface CurrentNode extends PlacedNode, Omit<View, 'toMs'> {
  status: NodeStatus;
  lastReportMs: number | undefined;
  attribution: NodeAttribution;
}

/** A node's devices in brief. */
export interface BriefNode extends PlacedNode {
  status: NodeStatus;
  lastReportMs: number | undefined;
  cells: DeviceCell[];
  problemCount: number;
  hostFaultCount: number;
}

/** Bounds how long one turn of the event loop can take. */
const VIEWS_PER_READ = 64;

const NO_VIEW = {
  toMs: undefined,
  sample: Sample.create(),
  facts: Facts.create(),
  delivery: DeliveryCounts.create(),
  faultCounts: [],
};

/** Whether its unallocated devices are unavailable for a reason that its reports do not show. */
function isOutOfService(record: NodeRecord, status: string): boolean {
  return status === 'down' || record.state !== 'active';
}

/** Completes a stored summary with what the directory and the clock say. A silent node's use is taken out. */
export function toNode(record: NodeRecord, summary: Node | undefined, nowMs: number, unheardMs?: number): Node {
  const node = summary ?? Node.create({ devices: emptyDeviceCounts() });
  node.name = record.name;
  node.pool = record.pool;
  node.status = statusAt(record, node.lastReportMs, nowMs, unheardMs);
  node.state = record.state;
  node.stateReason = record.stateReason;
  node.stateUntilMs = maintenanceEndMs(record) < Infinity ? record.stateUntilMs : undefined;
  node.labels = { ...record.labels };
  node.ageSeconds = node.lastReportMs && Math.max(0, nowMs - node.lastReportMs) / 1000;
  node.intervalSeconds = record.intervalMs / 1000;
  node.agentVersion = record.agentVersion;
  node.simulated = record.simulated;
  const devices = node.devices!;
  if (isOutOfService(record, node.status))
    [devices.unavailable, devices.free] = [devices.unavailable + devices.free, 0];
  if (node.status !== 'ready') {
    node.allocationsUsed = node.allocatedResourceUsage = node.hostUsed = node.fullestDiskPercent = undefined;
    node.hottestDeviceCelsius = undefined;
    devices.busy = devices.idle = 0;
  }
  node.nearlyFull = resourcesUsedTo(NEARLY_FULL_PERCENT, node);
  node.inTrouble = isInTrouble(node);
  return node;
}

/** Completes a device's reported state in the same way. */
export function currentCell(record: NodeRecord, status: NodeStatus, reported: DeviceCell): DeviceCell {
  const { state, activity, health, utilizationPercent } = reported;
  const ready = status === 'ready';
  return {
    state: state === 'free' && isOutOfService(record, status) ? 'unavailable' : state,
    activity: ready || activity === '' ? activity : 'unknown',
    health: ready || health === 'failed' ? health : 'unknown',
    utilizationPercent: ready ? utilizationPercent : undefined,
  };
}

async function readByPool<Value>(
  nodes: PlacedNode[],
  read: (pool: PoolRecord, names: string[]) => Promise<Map<string, Value>>,
): Promise<(node: PlacedNode) => Value | undefined> {
  const found = new Map<PoolRecord, Map<string, Value>>();
  const namesIn = (pool: PoolRecord): string[] =>
    nodes.filter((node) => node.pool === pool).map(({ record }) => record.name);
  const pools = [...new Set(nodes.map(({ pool }) => pool))];
  await Promise.all(pools.map(async (pool) => found.set(pool, await read(pool, namesIn(pool)))));
  return ({ pool, record }) => found.get(pool)?.get(record.name);
}

/** The totals of some nodes. It decodes no reports. */
export async function nodeTotals({ store, now }: Context, nodes: PlacedNode[]): Promise<Node[]> {
  const summaryOf = await readByPool(nodes, (pool, names) => store.views.summaries(pool, names));
  const nowMs = now();
  return nodes.map((node) => toNode(node.record, summaryOf(node), nowMs, store.writes.unheardMs()));
}

/** It decodes no reports either. */
export async function briefNodes({ store, now }: Context, nodes: PlacedNode[]): Promise<BriefNode[]> {
  const cellsOf = await readByPool(nodes, (pool, names) => store.views.cells(pool, names));
  const nowMs = now();
  return nodes.map((node) => {
    const { record, pool } = node;
    const { lastReportMs, cells = [], problemCount = 0, hostFaultCount = 0 } = cellsOf(node) ?? {};
    const status = statusAt(record, lastReportMs, nowMs, store.writes.unheardMs());
    return {
      record,
      pool,
      status,
      lastReportMs,
      problemCount,
      hostFaultCount,
      cells: cells.map((cell) => currentCell(record, status, cell)),
    };
  });
}

/** Everything current about some nodes, in their order, read some at a time. */
export async function* currentNodes(
  { store, now, giveWay }: Context,
  nodes: PlacedNode[],
): AsyncGenerator<CurrentNode> {
  for (let at = 0; at < nodes.length; at += VIEWS_PER_READ) {
    const some = nodes.slice(at, at + VIEWS_PER_READ);
    const policyOf = async (
      pool: PoolRecord,
    ): Promise<[string, Awaited<ReturnType<typeof store.policies.current>>]> => [
      pool.name,
      await store.policies.current(pool.name),
    ];
    const [viewOf, policies] = await Promise.all([
      readByPool(some, (pool, names) => store.views.views(pool, names)),
      Promise.all([...new Set(some.map(({ pool }) => pool))].map(policyOf)).then((entries) => new Map(entries)),
    ]);
    const nowMs = now();
    for (const node of some) {
      await giveWay();
      const { record, pool } = node;
      const { toMs, sample, facts, delivery, faultCounts } = viewOf(node) ?? NO_VIEW;
      const attribution = attributeReport(
        record.name,
        sample,
        new KnownFacts(facts),
        toMs ?? 0,
        policies.get(pool.name)!,
      );
      yield {
        record,
        pool,
        sample,
        facts,
        delivery,
        faultCounts,
        attribution,
        lastReportMs: toMs,
        status: statusAt(record, toMs, nowMs, store.writes.unheardMs()),
      };
    }
  }
}

export async function currentNode(context: Context, node: PlacedNode): Promise<CurrentNode> {
  const { value } = (await currentNodes(context, [node]).next()) as IteratorYieldResult<CurrentNode>;
  return value;
}
