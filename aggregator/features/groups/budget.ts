import type { DeviceBudget, GpuWindow, Group } from '../../../proto/generated/poolstat/v1/groups.js';
import type { Range } from '../../core/scope.js';
import { acuOf, type Definition } from './definition.js';
import { MAX_WINDOWS, TimePlan } from './time-plan.js';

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

function devicesAllowed({ MinGpuQuantity, MaxGpuQuantity }: Definition, inWindow: boolean): number | undefined {
  return inWindow ? MaxGpuQuantity : (MinGpuQuantity ?? 0);
}

export function budgetOf(definition: Definition, timeZone: string, nowMs: number): Budget {
  const { MinGpuQuantity: minDevices, MaxGpuQuantity: maxDevices } = definition;
  const devicesWhen = (inWindow: boolean): number | undefined => devicesAllowed(definition, inWindow);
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

/** `windows` are those of its plan within the range, or undefined if it has no plan. */
export function deviceBudgetsOver(
  definition: Definition,
  windows: GpuWindow[] | undefined,
  { sinceMs, untilMs }: Range,
): DeviceBudget[] {
  const budgets: DeviceBudget[] = [];
  const extendTo = (endMs: number, inWindow: boolean): void => {
    const startMs = budgets.at(-1)?.endMs ?? sinceMs;
    if (startMs < endMs) budgets.push({ startMs, endMs, devices: devicesAllowed(definition, inWindow) });
  };
  for (const { startMs, endMs } of windows ?? [{ startMs: sinceMs, endMs: untilMs }]) {
    extendTo(startMs, false);
    extendTo(endMs, true);
  }
  if (windows && windows.length < MAX_WINDOWS) extendTo(untilMs, false);
  return budgets;
}

export function stateOf({ overages, couldStop, maxAcu, deviceBudget, use }: Omit<Group, 'state'>): string {
  if (overages.length > 0) return 'over';
  if (couldStop) return 'could-stop';
  if ((maxAcu ?? deviceBudget) === undefined) return 'no-budget';
  return use ? 'ok' : 'unknown';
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
