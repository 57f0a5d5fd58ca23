import type { QueueRecord } from '../../../../proto/generated/poolstat/v1/schedulers.js';
import { sumKnown } from '../backlog.js';

type Amounts = ReadonlyMap<string, number>;

/** Holds what a queue has of each resource against what it deserves. `devices` matches the resources that are devices. */
export function shareOf(allocated: Amounts, deserved: Amounts, devices: RegExp): Omit<QueueRecord, 'name' | 'backlog'> {
  const devicesIn = (amounts: Amounts): number | undefined =>
    sumKnown([...amounts].filter(([resource]) => devices.test(resource)).map(([, amount]) => amount));
  const percents = [...deserved]
    .filter(([, amount]) => amount > 0)
    .map(([resource, amount]) => (100 * (allocated.get(resource) ?? 0)) / amount);
  const sharePercent = percents.length === 0 ? undefined : percents.reduce((a, b) => Math.max(a, b));
  return {
    sharePercent,
    overShare: sharePercent === undefined ? undefined : sharePercent > 100,
    allocatedDevices: devicesIn(allocated),
    deservedDevices: devicesIn(deserved),
  };
}
