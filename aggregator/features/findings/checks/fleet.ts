// What the checks of nodes share.
import { groupBy } from '../../../../common/group-by.js';
import type { Finding, FindingJob } from '../../../../proto/generated/poolstat/v1/findings.js';
import type { Context } from '../../../core/context.js';
import { nodesOf, type PlacedNode } from '../../../core/scope.js';
import type { DeviceAttribution, Holder } from '../../../model/totals/attribution.js';
import { briefNodes, type CurrentNode } from '../../nodes/current.js';
import type { Fleet, Verdict } from '../check.js';

/** Every node that is not retired. */
export async function wholeFleet(context: Context): Promise<PlacedNode[]> {
  return nodesOf(context, await context.store.pools.live());
}

/** Reads the fleet when it is first asked for, and gives the same again after that. */
export function fleetOnce(context: Context): Fleet {
  let briefs: ReturnType<Fleet> | undefined;
  return () => (briefs ??= wholeFleet(context).then((all) => briefNodes(context, all)));
}

/** Finds the node of a finding or an event. One that has been retired, or has left the pool, is not found. */
export function nodeFinder<Node extends PlacedNode>(
  nodes: Node[],
): (about: Pick<Finding, 'pool' | 'node'>) => Node | undefined {
  const byName = new Map(nodes.map((node) => [node.record.name, node]));
  return ({ pool, node }) => (byName.get(node)?.pool.name === pool ? byName.get(node) : undefined);
}

/** What is known of a silent node is old, so nothing about it can be seen to have ended. Undefined for a ready one. */
export function verdictUnlessReady(node: { status: string } | undefined): Verdict | undefined {
  if (!node) return 'void';
  return node.status === 'ready' ? undefined : { unconfirmed: 'its node is silent' };
}

export function placeOf({ pool, record }: PlacedNode): Pick<Finding, 'pool' | 'node'> {
  return { pool: pool.name, node: record.name };
}

export function deviceName({ record, attribution }: CurrentNode, id: string): string {
  const index = attribution.devices.find(({ facts }) => facts.id === id)?.facts.index;
  return `${record.name} ${index === undefined ? id : `device ${index}`}`;
}

export function jobOf({ facts, sample, group }: Holder): FindingJob {
  const { jobId, jobName, name, namespace, owner } = facts;
  const allocationId = sample?.id ?? '';
  return { id: jobId || allocationId, name: jobName || name, namespace, owner, group, allocationId };
}

/** Each job once, in the order of its first allocation. */
export function distinct(jobs: FindingJob[]): FindingJob[] {
  const alike = groupBy(jobs, ({ namespace, id, owner }) => JSON.stringify([namespace, id, id === '' && owner]));
  return [...alike.values()].map(([first]) => first!);
}

export function jobsOf(holders: Holder[]): FindingJob[] {
  return distinct(holders.filter(({ facts }) => !facts.infrastructure).map(jobOf));
}

export function holdersOf(devices: DeviceAttribution[]): Holder[] {
  return devices.flatMap(({ holdings }) => holdings.map(({ holder }) => holder));
}
