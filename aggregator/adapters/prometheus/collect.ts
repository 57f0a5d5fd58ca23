import { DAY_MS, MINUTE_MS } from '../../../common/units.js';
import type { Context } from '../../core/context.js';
import type { Caller } from '../../core/permissions.js';
import { nodesOf, withLabels } from '../../core/scope.js';
import type { Call } from '../../core/service.js';
import { HEARTBEAT_NAME } from '../../core/settings/receivers.js';
import { hasWebhook } from '../../core/settings/webhook.js';
import { groupsOfPool } from '../../features/groups/query.js';
import { coverageOf } from '../../features/nodes/coverage.js';
import { type CurrentNode, currentNodes } from '../../features/nodes/current.js';
import { describeAllocation, describeCell, visibleAllocations } from '../../features/nodes/describe.js';
import { describePool } from '../../features/pools/pools.js';
import { isStale, queuesOf, schedulersOf, stateOf } from '../../features/schedulers/current.js';
import { readSchedulerPast, windowOf } from '../../features/schedulers/past.js';
import type { PoolRecord } from '../../store/pools.js';
import { Exposition, simulatedLabel } from './exposition.js';
import { AGENT, AGGREGATOR, RECEIVER, STORE, STORE_WRITES, WEBHOOK } from './health-families.js';
import { addLinks, FAULTS } from './link-families.js';
import { ALLOCATION, DEVICE, NODE, NODE_STATUS } from './node-families.js';
import { GROUP, POOL, POOL_BUDGET } from './pool-families.js';
import { QUEUE, SCHEDULER, SCHEDULER_RECENT } from './scheduler-families.js';

export const SECTIONS = [
  'pools',
  'nodes',
  'devices',
  'links',
  'groups',
  'schedulers',
  'agents',
  'aggregator',
  'allocations',
] as const;
export type Section = (typeof SECTIONS)[number];

const NODE_SECTIONS: Section[] = ['nodes', 'devices', 'links', 'agents', 'allocations'];
const RECENT_MS = 5 * MINUTE_MS;

/** Reads everything before a byte is sent, so that a failure is a failed scrape and never a part of one. */
export async function collect(
  context: Context,
  { caller }: Call,
  pools: PoolRecord[],
  sections: ReadonlySet<Section>,
  nodeLabels: string[] = [],
): Promise<Exposition> {
  const out = new Exposition();
  if (sections.has('aggregator')) await addAggregator(out, context);
  for (const pool of pools) {
    await context.giveWay();
    const labels = { pool: pool.name, ...simulatedLabel((await coverageOf(context, [pool])).simulated) };
    if (sections.has('pools')) out.add(POOL, labels, await describePool(context, pool));
    if (sections.has('groups')) {
      const { groups, budget } = await groupsOfPool(context, caller, pool);
      out.add(POOL_BUDGET, labels, budget);
      for (const group of groups) out.add(GROUP, { ...labels, group: group.name }, group);
    }
    if (sections.has('schedulers')) await addSchedulers(out, context, pool.name);
  }
  if (NODE_SECTIONS.some((section) => sections.has(section))) {
    for await (const node of currentNodes(context, withLabels(await nodesOf(context, pools), nodeLabels))) {
      addNode(out, node, caller, sections);
    }
  }
  return out;
}

async function addAggregator(out: Exposition, { store, settings }: Context): Promise<void> {
  out.add(AGGREGATOR, {}, process);
  out.add(STORE, {}, await store.servers.info());
  out.add(STORE_WRITES, {}, store.writes);
  const webhook = hasWebhook(settings) ? await store.webhook.counts() : undefined;
  if (webhook) out.add(WEBHOOK, {}, webhook);
  const hasHeartbeat = (settings.heartbeatUrl ?? settings.heartbeatUrlFile) !== undefined;
  const heartbeat = hasHeartbeat ? [{ name: HEARTBEAT_NAME, kind: 'heartbeat' }] : [];
  for (const { name, kind } of [...settings.receivers, ...heartbeat]) {
    out.add(RECEIVER, { receiver: name, kind }, await store.receivers.healthOf(name));
  }
}

async function addSchedulers(out: Exposition, context: Context, pool: string): Promise<void> {
  const nowMs = context.now();
  for (const record of await schedulersOf(context, pool)) {
    if (record.timeMs < nowMs - DAY_MS) continue;
    const labels = { pool, ...simulatedLabel(record.simulated), scheduler: record.scheduler };
    out.add(SCHEDULER, labels, stateOf(record, nowMs));
    if (isStale(record, nowMs)) continue;
    for (const queue of queuesOf(record)) out.add(QUEUE, { ...labels, queue: queue.name }, queue);
    const window = windowOf(context, { sinceMs: nowMs - RECENT_MS, untilMs: nowMs }, [record]);
    const [whole] = await readSchedulerPast(context, pool, [record], {
      ...window,
      stepMs: window.untilMs - window.sinceMs,
    });
    for (const recent of whole?.[1] ?? []) out.add(SCHEDULER_RECENT, labels, recent);
  }
}

function addNode(out: Exposition, node: CurrentNode, caller: Caller, sections: ReadonlySet<Section>): void {
  const { pool, record, attribution } = node;
  const labels = { pool: pool.name, ...simulatedLabel(record.simulated), node: record.name };
  if (sections.has('nodes')) out.add(NODE_STATUS, labels, node);
  if (node.status !== 'ready') return;
  if (sections.has('nodes')) out.add(NODE, labels, node);
  if (sections.has('nodes')) out.add(FAULTS, labels, node);
  if (sections.has('links')) addLinks(out, labels, node);
  if (sections.has('agents')) out.add(AGENT, labels, node);
  for (const device of sections.has('devices') ? attribution.devices : []) {
    const { facts, sample } = device;
    const cell = describeCell(node, device);
    out.add(DEVICE, [labels, { device: facts.id, model: facts.model }], { facts, sample, cell });
  }
  for (const holder of sections.has('allocations') ? visibleAllocations(node, caller) : []) {
    const allocation = { ...describeAllocation(node, holder, false), holder };
    out.add(ALLOCATION, [labels, { allocation: allocation.id }], allocation);
  }
}
