import type { FastifyRequest } from 'fastify';
import { addKnown } from '../../../common/units.js';
import type { Resources } from '../../../proto/generated/poolstat/v1/report.js';
import type { Context } from '../../core/context.js';
import { queryParameter } from '../../core/route.js';
import { nodesOf } from '../../core/scope.js';
import { formatTime } from '../../features/groups/formats.js';
import { currentNodes } from '../../features/nodes/current.js';
import type { PoolRecord } from '../../store/pools.js';
import { hostResources, phaseOf, schedulableResources, ZONE } from './nodes.js';
import { choiceParameter, parseLabelSelector } from './parameters.js';
import { DeviceAmounts, flavorOf, modelKeyOf, toQuantities } from './quantities.js';

/** Every pool is in ModelArts' default workspace. */
const WORKSPACE = '0';

function labelsOf({ name }: PoolRecord): Map<string, string> {
  return new Map([
    ['os.modelarts/name', name.replace(/-[\da-f]{32}$/, '')],
    ['os.modelarts/workspace.id', WORKSPACE],
  ]);
}

function inWorkspace(pools: PoolRecord[], request: FastifyRequest): PoolRecord[] {
  return (queryParameter(request, 'workspaceId') || WORKSPACE) === WORKSPACE ? pools : [];
}

export async function showPool(context: Context, pool: PoolRecord): Promise<object> {
  const nodes: { flavor: string; phase: string }[] = [];
  for await (const node of currentNodes(context, await nodesOf(context, [pool]))) {
    nodes.push({ flavor: flavorOf(node.attribution), phase: phaseOf(node) });
  }
  const inPhase = (...phases: string[]): typeof nodes => nodes.filter(({ phase }) => phases.includes(phase));
  const byFlavor = (some: typeof nodes): { flavor: string; count: number }[] =>
    [...new Set(some.map(({ flavor }) => flavor))]
      .sort()
      .map((flavor) => ({ flavor, count: some.filter((node) => node.flavor === flavor).length }));
  const zoned = (...phases: string[]): object[] =>
    byFlavor(inPhase(...phases)).map((entry) => ({ ...entry, azs: [{ az: ZONE, count: entry.count }] }));
  const [available, silent] = [inPhase('Available').length, inPhase('Abnormal').length];
  return {
    kind: 'Pool',
    apiVersion: 'v2',
    metadata: {
      name: pool.name,
      creationTimestamp: formatTime(pool.createdMs),
      labels: Object.fromEntries(labelsOf(pool)),
      annotations: { 'os.modelarts/description': pool.description },
    },
    spec: {
      type: 'Dedicate',
      scope: ['Train', 'Infer'],
      resources: byFlavor(nodes).map((entry) => ({ ...entry, maxCount: entry.count })),
    },
    status: {
      phase: available === 0 && silent > 0 ? 'Abnormal' : 'Running',
      message: silent > 0 ? `${silent} of ${nodes.length} nodes are not reporting` : '',
      resources: {
        available: zoned('Available'),
        creating: zoned('Creating'),
        abnormal: zoned('Abnormal', 'Checking'),
        deleting: [],
      },
    },
  };
}

export async function listPools(context: Context, pools: PoolRecord[], request: FastifyRequest): Promise<object> {
  const selects = parseLabelSelector(queryParameter(request, 'labelSelector'));
  const status = choiceParameter(request, 'status', ['created', 'creating', 'failed']) ?? 'created';
  const items: object[] = [];
  for (const pool of inWorkspace(pools, request)) {
    if (status === 'created' && selects(labelsOf(pool))) items.push(await showPool(context, pool));
  }
  return { kind: 'PoolList', apiVersion: 'v2', items };
}

/** A pool is made and deleted in one step, so every one that exists is "created". */
export function poolStatistics({ now }: Context, pools: PoolRecord[], request: FastifyRequest): object {
  const status = { created: inWorkspace(pools, request).length, creating: 0, failed: 0, pending: 0, deleting: 0 };
  return { statistics: { status }, operationTime: formatTime(now()) };
}

class Total {
  readonly devices = new DeviceAmounts();
  private readonly resources: Resources = {};

  add({ cpuCores, memoryBytes }: Resources): void {
    this.resources.cpuCores = addKnown(this.resources.cpuCores, cpuCores);
    this.resources.memoryBytes = addKnown(this.resources.memoryBytes, memoryBytes);
  }

  toQuantities(): Record<string, string> {
    return toQuantities(this.resources, this.devices);
  }
}

/** Reserved and schedulable on the ready nodes; the maximum is all hardware, silent nodes' included. */
async function runtimeTable(context: Context, pool: PoolRecord): Promise<object> {
  const [allocated, capacity, maximum] = [new Total(), new Total(), new Total()];
  for await (const node of currentNodes(context, await nodesOf(context, [pool]))) {
    const { devices, reserved } = node.attribution;
    maximum.add(hostResources(node));
    for (const { facts } of devices) maximum.devices.add(modelKeyOf(facts), 1);
    if (node.status !== 'ready') continue;
    allocated.add(reserved);
    capacity.add(schedulableResources(node));
    for (const { facts, state } of devices) {
      allocated.devices.add(modelKeyOf(facts), Number(state === 'allocated'));
      capacity.devices.add(modelKeyOf(facts), 1);
    }
  }
  const stamp = { timestamp: formatTime(context.now()), window: '1m' };
  return {
    allocated: { value: allocated.toQuantities(), ...stamp },
    capacity: { value: capacity.toQuantities(), maxValue: maximum.toQuantities(), ...stamp },
  };
}

export async function runtimeMetrics(context: Context, pools: PoolRecord[]): Promise<object> {
  const items: object[] = [];
  for (const pool of pools) items.push({ metadata: { name: pool.name }, table: await runtimeTable(context, pool) });
  return { kind: 'PoolMetricsList', apiVersion: 'v2', items };
}
