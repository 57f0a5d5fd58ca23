import { addKnown, MIB } from '../../../common/units.js';
import type { GroupUse } from '../../../proto/generated/poolstat/v1/groups.js';
import type { Context } from '../../core/context.js';
import { nodesOf } from '../../core/scope.js';
import { toAcu, UNMEASURED } from '../../model/buckets/metrics.js';
import { GROUP_ROW_PREFIX, GroupSum, slotSums } from '../../model/buckets/slot-sums.js';
import { addRow, type Tally } from '../../model/tally.js';
import type { PoolRecord } from '../../store/pools.js';
import { currentNodes, nodeTotals } from '../nodes/current.js';

/** What a pool's nodes have, as last known, so that a silent one does not shrink it. Unknown until one has reported. */
export interface Capacity {
  acu: number | undefined;
  devices: number | undefined;
}

export async function capacityOf(context: Context, pool: PoolRecord): Promise<Capacity> {
  let cores: number | undefined, memoryBytes: number | undefined, devices: number | undefined;
  for (const node of await nodeTotals(context, await nodesOf(context, [pool]))) {
    if (node.lastReportMs === undefined) continue;
    cores = addKnown(cores, node.capacity?.cpuCores);
    memoryBytes = addKnown(memoryBytes, node.capacity?.memoryBytes);
    devices = addKnown(devices, node.devices?.total);
  }
  return { acu: (cores ?? memoryBytes) === undefined ? undefined : toAcu(cores ?? 0, memoryBytes ?? 0), devices };
}

/** Each group's use, by its name. */
export interface PoolUse {
  /** Over the ready nodes; undefined when there is none. */
  now(group: string): GroupUse | undefined;
  /** As if the silent nodes still ran what they last reported. */
  withSilent(group: string): GroupUse;
}

/** It adds the very sums that history is made from, so the present and the charts agree. */
export async function measureUse(context: Context, pool: PoolRecord): Promise<PoolUse> {
  const ready: Tally = new Map();
  const all: Tally = new Map();
  for await (const { status, record, attribution } of currentNodes(context, await nodesOf(context, [pool]))) {
    if (status !== 'ready' && record.state !== 'active') continue;
    for (const [row, sums] of slotSums(attribution, false)) {
      addRow(all, row, sums);
      if (status === 'ready') addRow(ready, row, sums);
    }
  }
  return {
    now: (group) => (ready.size > 0 ? toUse(ready.get(GROUP_ROW_PREFIX + group)) : undefined),
    withSilent: (group) => toUse(all.get(GROUP_ROW_PREFIX + group)),
  };
}

function toUse(sums: readonly number[] = []): GroupUse {
  const sum = (at: GroupSum): number => sums[at] ?? 0;
  const measured = (countAt: GroupSum): boolean => sum(GroupSum.Allocations) === 0 || sum(countAt) > 0;
  const [reservedCores, reservedMemoryBytes] = [
    sum(GroupSum.ReservedMillicores) / 1000,
    sum(GroupSum.ReservedMib) * MIB,
  ];
  const usedCores = measured(GroupSum.WithCpu) ? sum(GroupSum.UsedMillicores) / 1000 : undefined;
  const usedMemoryBytes = measured(GroupSum.WithMemory) ? sum(GroupSum.UsedMib) * MIB : undefined;
  return {
    allocations: sum(GroupSum.Allocations),
    reservedCores,
    reservedMemoryBytes,
    reservedAcu: toAcu(reservedCores, reservedMemoryBytes),
    usedCores,
    usedMemoryBytes,
    usedAcu: (usedCores ?? usedMemoryBytes) === undefined ? undefined : toAcu(usedCores ?? 0, usedMemoryBytes ?? 0),
    heldDevices: sum(GroupSum.HeldMillidevices) / 1000,
    busyDevices: sum(GroupSum.BusyMillidevices) / 1000,
    note: describeUnknown(sum),
    unmeasuredAllocationCount: UNMEASURED.of(sums),
  };
}

function describeUnknown(sum: (at: GroupSum) => number): string | undefined {
  const parts: [amount: number, what: string][] = [
    [sum(GroupSum.LackingCpu), 'the CPU use of # of its allocations'],
    [sum(GroupSum.LackingMemory), 'the memory use of # of its allocations'],
    [sum(GroupSum.UnknownMillidevices) / 1000, 'the activity of # of its devices'],
  ];
  const unknown = parts.filter(([amount]) => amount > 0).map(([amount, what]) => what.replace('#', `${amount}`));
  return unknown.length > 0 ? `its use leaves out what is unknown: ${unknown.join(', ')}` : undefined;
}
