import { addKnown, formatBytes } from '../../common/units.js';
import { isScheduled } from '../../proto/device-users.js';
import type { AllocationFacts, AllocationSample, CgroupUsage } from '../../proto/generated/poolstat/v1/report.js';
import type { Disagreement, Reading } from './disagreement.js';

/** Counters are read one after another, and schedulers round. */
const SLACK = { reserved: 1.02, usedMemory: 1.02, usedCpu: 1.15 };

/**
 * Only each of their allocations alone must fit. Slurm can be told to give the same cores and memory to several jobs.
 * Nomad's figures add up tasks that never run together, which its scheduler lets share.
 */
const MAY_OVERSUBSCRIBE = new Set(['slurm', 'nomad']);

const UNITS = {
  cpuCores: (cores: number): string => `${Number(cores.toFixed(1))} cores`,
  cpuMhz: (mhz: number): string => `${Math.round(mhz)} MHz`,
  memoryBytes: (bytes: number): string => `${formatBytes(bytes)} of memory`,
};

type Resource = keyof typeof UNITS;

/** Compares what the allocations reserve and use with what the host has. */
export function checkHostTotals(reading: Reading): Disagreement[] {
  return [...reservedAboveHost(reading), ...usedAboveHost(reading)];
}

function reservedAboveHost({ sample: { host }, facts }: Reading): Disagreement[] {
  const { schedulable, cpuTotalMhz } = facts.scheduling ?? {};
  // An operator may tell the scheduler that the node has more than it does.
  const most = (...amounts: (number | undefined)[]): number => Math.max(...amounts.map((amount) => amount ?? 0));
  const has: Record<Resource, number> = {
    cpuCores: most(host?.cpuTotalCores, schedulable?.cpuCores),
    cpuMhz: most(facts.host?.cpuTotalMhz, cpuTotalMhz, schedulable?.cpuMhz),
    memoryBytes: most(host?.memoryTotalBytes, schedulable?.memoryBytes),
  };
  // A container's limits promise it nothing, and may add up to any amount.
  const granted = facts.allocations.filter((allocation) => isScheduled(allocation) && !allocation.reservedEstimated);
  const mustFit = [
    granted.filter(({ runtime }) => !MAY_OVERSUBSCRIBE.has(runtime)),
    ...granted.filter(({ runtime }) => MAY_OVERSUBSCRIBE.has(runtime)).map((allocation) => [allocation]),
  ];
  const amountOf = ({ reserved }: AllocationFacts, resource: Resource): number =>
    resource === 'cpuCores' && reserved?.cpuMhz !== undefined ? 0 : (reserved?.[resource] ?? 0);
  return mustFit.flatMap((together, at) =>
    (Object.keys(UNITS) as Resource[]).flatMap((resource): Disagreement[] => {
      const reserved = together.reduce((sum, allocation) => sum + amountOf(allocation, resource), 0);
      if (has[resource] === 0 || reserved <= has[resource] * SLACK.reserved) return [];
      const message = `allocations reserve ${UNITS[resource](reserved)}, and the host has ${UNITS[resource](has[resource])}`;
      const key = at === 0 ? resource : `${resource} ${together[0]!.id}`;
      const allocations = together.filter((allocation) => amountOf(allocation, resource) > 0);
      return [{ kind: 'reserved-above-host', key, message, allocations, deviceIds: [] }];
    }),
  );
}

function usedAboveHost({ sample: { host, allocations }, facts }: Reading): Disagreement[] {
  const check = (
    resource: Resource,
    field: keyof CgroupUsage,
    has: number | undefined,
    slack: number,
  ): Disagreement[] => {
    const used = allocations.reduce((sum, allocation) => sum + (usageOf(allocation, field) ?? 0), 0);
    if (!has || used <= has * slack) return [];
    const message = `allocations use ${UNITS[resource](used)}, and the host has ${UNITS[resource](has)}`;
    return [{ kind: 'used-above-host', key: resource, message, allocations: facts.allocations, deviceIds: [] }];
  };
  return [
    ...check('cpuCores', 'cpuCores', host?.cpuTotalCores, SLACK.usedCpu),
    ...check('memoryBytes', 'memoryWorkingSetBytes', host?.memoryTotalBytes, SLACK.usedMemory),
  ];
}

/** An allocation's own figure, or else the sum of its tasks'. */
export function usageOf({ usage, tasks }: AllocationSample, field: keyof CgroupUsage): number | undefined {
  return usage ? usage[field] : tasks.map((task) => task.usage?.[field]).reduce(addKnown, undefined);
}
