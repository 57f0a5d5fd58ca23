import type { Group, PoolBudget } from '../../../proto/generated/poolstat/v1/groups.js';
import type { Pool } from '../../../proto/generated/poolstat/v1/pools.js';
import { by, families, type MetricFamily, flag } from './exposition.js';

const UNMEASURED = 'Allocations whose unknown CPU or memory the sums leave out. Absent for none.';

export const POOL: MetricFamily<Pool>[] = families('poolstat_pool', [
  ['info', "The pool's identity.", ({ uuid, project }) => flag({ uuid, project })],
  ['nodes', 'Nodes by status.', ({ nodes }) => by('status', { ...nodes })],
  [
    'devices',
    'Devices by state.',
    ({ devices }) =>
      by('state', { allocated: devices?.allocated, unavailable: devices?.unavailable, free: devices?.free }),
  ],
  [
    'allocated_devices',
    'Allocated devices by activity.',
    ({ devices }) => {
      const { allocated, busy, idle } = devices!;
      return by('activity', { busy, idle, unknown: allocated - busy - idle });
    },
  ],
  ['failed_devices', 'Failed devices, whatever their state.', (pool) => pool.devices?.failed],
  ['allocations', 'Running allocations on ready nodes.', (pool) => pool.allocationCount],
  ['unmeasured_allocations', UNMEASURED, (pool) => pool.unmeasuredAllocationCount],
  ['cpu_capacity_cores', 'CPU of the ready nodes.', (pool) => pool.capacity?.cpuCores],
  ['cpu_used_cores', 'CPU in use on the ready nodes.', (pool) => pool.hostUsed?.cpuCores],
  ['cpu_reserved_cores', 'CPU granted to allocations.', (pool) => pool.reserved?.cpuCores],
  ['allocations_cpu_used_cores', 'CPU in use by allocations.', (pool) => pool.allocationsUsed?.cpuCores],
  ['memory_capacity_bytes', 'Memory of the ready nodes.', (pool) => pool.capacity?.memoryBytes],
  ['memory_used_bytes', 'Memory in use on the ready nodes.', (pool) => pool.hostUsed?.memoryBytes],
  ['memory_reserved_bytes', 'Memory granted to allocations.', (pool) => pool.reserved?.memoryBytes],
  ['allocations_memory_used_bytes', 'Memory in use by allocations.', (pool) => pool.allocationsUsed?.memoryBytes],
  ['disk_capacity_bytes', 'Local filesystems of the ready nodes.', (pool) => pool.capacity?.diskBytes],
  ['disk_used_bytes', 'Space in use on those filesystems.', (pool) => pool.hostUsed?.diskBytes],
]);

export const POOL_BUDGET: MetricFamily<PoolBudget>[] = families('poolstat_pool', [
  ['capacity_acu', 'Compute of all nodes as last known. An ACU is a core and 4 GiB.', (pool) => pool.capacityAcu],
  ['promised_acu', "Compute promised to the pool's groups.", (pool) => pool.promisedAcu],
  ['promised_devices', "Devices promised to the pool's groups.", (pool) => pool.promisedDevices],
]);

const isOver = ({ overages }: Group, kind: string): boolean => overages.some((event) => event.kind === kind);

export const GROUP: MetricFamily<Group>[] = families('poolstat_group', [
  ['min_acu', 'Compute that the group can count on.', (group) => group.minAcu],
  ['max_acu', 'Compute that the group may have.', (group) => group.maxAcu],
  ['budget_devices', 'Devices that the group may hold now.', (group) => group.deviceBudget],
  ['allocations', "The group's running allocations.", ({ use }) => use?.allocations],
  ['unmeasured_allocations', UNMEASURED, ({ use }) => use?.unmeasuredAllocationCount],
  ['reserved_acu', 'Compute granted to them.', ({ use }) => use?.reservedAcu],
  ['used_acu', 'Compute in use by them.', ({ use }) => use?.usedAcu],
  ['cpu_reserved_cores', 'CPU granted to them.', ({ use }) => use?.reservedCores],
  ['cpu_used_cores', 'CPU in use by them.', ({ use }) => use?.usedCores],
  ['memory_reserved_bytes', 'Memory granted to them.', ({ use }) => use?.reservedMemoryBytes],
  ['memory_used_bytes', 'Memory in use by them.', ({ use }) => use?.usedMemoryBytes],
  ['held_devices', 'Devices that the group holds, shared ones in part.', ({ use }) => use?.heldDevices],
  ['busy_devices', 'The busy part of the held devices.', ({ use }) => use?.busyDevices],
  [
    'over_budget',
    '1 while the group is over its budget of a resource.',
    (group) => by('resource', { compute: isOver(group, 'group-compute'), devices: isOver(group, 'group-devices') }),
  ],
  ['could_stop', '1 when it has been idle for longer than its AutoStopInterval.', (group) => group.couldStop],
]);
