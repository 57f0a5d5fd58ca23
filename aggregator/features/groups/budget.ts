import type { Group } from '../../../proto/generated/poolstat/v1/groups.js';
import { acuOf, type Definition } from './definition.js';
import { TimePlan } from './time-plan.js';

export type Budget = Pick<Group, 'name' | 'minAcu' | 'maxAcu' | 'minDevices' | 'maxDevices' | 'deviceBudget' | 'plan'>;

/** By the store's own object, which lasts until the pool's groups change. */
const plans = new WeakMap<Definition, TimePlan>();

/** Undefined unless the group has one that is enabled. */
export function timePlanOf(definition: Definition, timeZone: string): TimePlan | undefined {
  const { GpuElasticPlan: given } = definition;
  if (!given || !(given.Enabled ?? given.Rules?.length)) return undefined;
  if (!plans.has(definition)) plans.set(definition, new TimePlan(given.Rules ?? [], timeZone));
  return plans.get(definition);
}

export function budgetOf(definition: Definition, timeZone: string, nowMs: number): Budget {
  const { MinGpuQuantity: minDevices, MaxGpuQuantity: maxDevices } = definition;
  const devicesWhen = (inWindow: boolean): number | undefined => (inWindow ? maxDevices : (minDevices ?? 0));
  const state = timePlanOf(definition, timeZone)?.stateAt(nowMs);
  return {
    name: definition.GroupName,
    minAcu: acuOf(definition.MinComputeResource),
    maxAcu: acuOf(definition.MaxComputeResource),
    minDevices,
    maxDevices,
    deviceBudget: state ? devicesWhen(state.inWindow) : maxDevices,
    plan: state && {
      ...state,
      timeZone,
      nextDeviceBudget: state.nextChangeMs === undefined ? undefined : devicesWhen(!state.inWindow),
    },
  };
}

/** What the groups can count on together: their minimums, and inside a window the maximum of devices. */
export function promisedBy(budgets: Budget[]): { acu: number; devices: number } {
  const promised = { acu: 0, devices: 0 };
  for (const { minAcu = 0, minDevices = 0, maxDevices = minDevices, plan } of budgets) {
    promised.acu += minAcu;
    promised.devices += plan?.inWindow ? maxDevices : minDevices;
  }
  return promised;
}
