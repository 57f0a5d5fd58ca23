import { roundedTo } from '../../../common/formats/quantities.js';
import { floorTo, SECOND_MS } from '../../../common/units.js';
import type { Series } from '../../../proto/generated/poolstat/v1/usage.js';
import type { Range } from '../../core/scope.js';
import { acuOf, FIELDS } from '../../features/groups/definition.js';
import { parseTime } from '../../features/groups/formats.js';
import { getPoolHistory } from '../../features/pools/monitor.js';
import { MAX_POINTS } from '../../features/pools/monitor-window.js';
import { type ActionCall, existingGroup, groupsOf } from './action.js';
import { malformed } from './errors.js';
import type { VendorRequest } from './request.js';

/** Number() and float() read it, and it cannot be taken for 0. */
const NO_DATA = 'NaN';
const LATEST_MS = Date.UTC(3000, 0);

function rangeOf(request: VendorRequest): Range {
  const timeOf = (name: string): number => {
    const timeMs = parseTime(request.required(name));
    if (timeMs !== undefined && timeMs >= 0 && timeMs <= LATEST_MS) return timeMs;
    throw malformed(name, `${name} must be a time such as 2026-01-02T03:04Z or 2026-01-02T03:04:05Z`);
  };
  const range = { sinceMs: timeOf('StartTime'), untilMs: timeOf('EndTime') };
  if (range.sinceMs >= range.untilMs) throw malformed('EndTime', 'EndTime must be later than StartTime');
  return range;
}

/** One mean for each step that overlaps the range, oldest first. */
function valuesOf({ points }: Series, { sinceMs, untilMs }: Range, stepMs: number): string[] {
  const firstMs = floorTo(sinceMs, stepMs);
  const steps = Array.from({ length: Math.ceil((untilMs - firstMs) / stepMs) }, (): number[] => []);
  for (const { timeMs, mean } of points) steps[Math.floor((timeMs - firstMs) / stepMs)]?.push(mean);
  return steps.map((means) =>
    means.length === 0 ? NO_DATA : roundedTo(means.reduce((a, b) => a + b) / means.length, 3),
  );
}

/** `group` is empty for the whole pool. Without `maxAcu`, the total is what the pool's nodes had. */
async function usageData(call: ActionCall, range: Range, group: string, maxAcu?: number): Promise<object> {
  const { context, pool, request } = call;
  const ofPool = await getPoolHistory(context, { pool: pool.name, ...range, group: '' }, call);
  const ofGroup = group ? await getPoolHistory(context, { pool: pool.name, ...range, group }, call) : ofPool;
  const storedStepMs = ofPool.stepSeconds * SECOND_MS;
  const stepMs = storedStepMs * Math.ceil((range.untilMs - range.sinceMs) / storedStepMs / (MAX_POINTS + 1));
  const values = (all: Series[], wanted: string): string[] =>
    valuesOf(
      all.find(({ name }) => name === wanted)!,
      range,
      stepMs,
    );
  const capacity = values(ofPool.series, 'capacityAcu');
  return {
    DBClusterId: request.required('DBClusterId'),
    StartTime: request.required('StartTime'),
    EndTime: request.required('EndTime'),
    StepSeconds: stepMs / SECOND_MS,
    AcuInfo: [
      { Name: 'TotalAcuNumber', Values: maxAcu === undefined ? capacity : capacity.map(() => `${maxAcu}`) },
      { Name: 'ReservedAcuNumber', Values: values(ofGroup.series, 'reservedAcu') },
      { Name: 'ReservedAcuUsageNumber', Values: values(ofGroup.series, 'usedAcu') },
    ],
  };
}

export async function describeClusterUsage(call: ActionCall): Promise<object> {
  return { Code: 200, Data: await usageData(call, rangeOf(call.request), '') };
}

export async function describeGroupUsage(call: ActionCall): Promise<object> {
  const range = rangeOf(call.request);
  const group = existingGroup(await groupsOf(call), call.request.read('ResourceGroupName', FIELDS.GroupName));
  const data = await usageData(call, range, group.GroupName, acuOf(group.MaxComputeResource));
  return { Code: 200, Data: { ...data, ResourceGroupName: group.GroupName, ResourceGroupType: group.GroupType } };
}
