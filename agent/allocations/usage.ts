import { addKnown } from '../../common/units.js';
import type { AllocationSample, CgroupUsage } from '../../proto/generated/poolstat/v1/report.js';
import type { Group, Member } from './grouping.js';

/** Those in which a cgroup's figure is its own plus those of the cgroups inside it. */
const HIERARCHICAL = [
  'cpuCores',
  'cpuUserCores',
  'cpuSystemCores',
  'memoryUsageBytes',
  'memoryRssBytes',
  'memoryCacheBytes',
  'memorySwapBytes',
  'memoryMappedFileBytes',
  'memoryKernelBytes',
  'memoryWorkingSetBytes',
] as const;
const ALL = [
  ...HIERARCHICAL,
  'throttledPeriods',
  'throttledSeconds',
  'memoryPeakBytes',
  'memoryKernelPeakBytes',
] as const;

/**
 * A workload can be at another path in each v1 hierarchy, and then has several cgroups with the same processes.
 * Their CPU is added up only where no cgroup has a counter for it, and only once.
 */
function ownUsage(member: Member): CgroupUsage {
  const { cgroup, group, task } = member;
  if (!cgroup.meter.summingProcesses) return cgroup.usage;
  const wholes = group.tops.filter((top) => top.task === undefined);
  const twins = task === undefined ? wholes : (group.tasks.get(task) ?? []);
  // A task that lies outside its allocation's cgroup in another hierarchy is inside it where CPU is counted.
  const covering = group.tops.includes(member) ? [...twins, ...wholes] : twins;
  const counted = covering.find((one) => !one.cgroup.meter.summingProcesses) ?? twins[0] ?? member;
  if (counted === member) return cgroup.usage;
  return { ...cgroup.usage, cpuCores: undefined, cpuUserCores: undefined, cpuSystemCores: undefined };
}

function netUsage(member: Member): CgroupUsage {
  const { nested } = member;
  if (nested.length === 0) return ownUsage(member);
  // Nobody knows how much of a peak was the nested allocations'.
  const net = { ...ownUsage(member), memoryPeakBytes: undefined, memoryKernelPeakBytes: undefined };
  for (const field of HIERARCHICAL) {
    const gross = net[field];
    if (gross !== undefined)
      net[field] = Math.max(
        0,
        nested.reduce((left, { usage }) => left - (usage[field] ?? 0), gross),
      );
  }
  return net;
}

function sumOf(members: Member[]): CgroupUsage {
  if (members.length === 1) return netUsage(members[0]!);
  const sum: CgroupUsage = {};
  for (const usage of members.map(netUsage)) for (const field of ALL) sum[field] = addKnown(sum[field], usage[field]);
  return sum;
}

/** An allocation's use at the latest sample, without that of other allocations inside it. */
export function sampleOf(id: string, group: Group, oomKills: number | undefined): AllocationSample {
  if (group.hasWhole && group.tasks.size === 0) return { id, usage: sumOf(group.tops), tasks: [], oomKills };
  const tasks = Array.from(group.tasks, ([name, members]) => ({ name, usage: sumOf(members) }));
  if (!group.hasWhole) return { id, usage: undefined, tasks, oomKills };
  let usage = sumOf(group.tops);
  // A container is throttled by its own quota, which its pod's counters do not show.
  const throttled = tasks.filter(
    (task) => task.usage.throttledPeriods && group.tasks.get(task.name)![0]!.wrapper?.group === group,
  );
  for (const task of throttled) {
    usage = {
      ...usage,
      throttledPeriods: addKnown(usage.throttledPeriods, task.usage.throttledPeriods),
      throttledSeconds: addKnown(usage.throttledSeconds, task.usage.throttledSeconds),
    };
  }
  return { id, usage, tasks, oomKills };
}
