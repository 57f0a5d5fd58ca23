/** Checks between fields and between groups. Only a loop or a repeated name is an error, so that any real response imports. */
import { roundedTo } from '../../../common/formats/quantities.js';
import { floorTo, HOUR_MS, SECOND_MS } from '../../../common/units.js';
import { DEFAULT_GROUP } from '../../model/policy.js';
import { parseCron } from './cron.js';
import { acuOf, type Definition, type Given, type PlanRule, usersOf } from './definition.js';
import type { Findings, Path } from './findings.js';
import { findLoop, handOversOf } from './rules.js';
import type { Capacity } from './use.js';

const WINDOWS_CHECKED = 14;

export function checkNamesDiffer(given: Given[], findings: Findings): void {
  const seen = new Set<string>();
  for (const { definition, path } of given) {
    const name = definition.GroupName.toLowerCase();
    if (seen.has(name)) findings.error([...path, 'GroupName'], `${definition.GroupName} is defined twice`);
    seen.add(name);
  }
}

export function reviewGroup({ definition, path }: Given, nowMs: number, findings: Findings): void {
  const warn = (at: Path, message: string): void => findings.warn([...path, ...at], message);
  const checkOrder = (at: Path, min: number | undefined, max: number | undefined): void => {
    if (min !== undefined && max !== undefined && min > max)
      warn(at, `the minimum, ${min}, is above the maximum, ${max}`);
  };
  const { GroupType, GpuElasticPlan: plan, RayConfig: ray } = definition;
  const [minAcu, maxAcu] = [acuOf(definition.MinComputeResource), acuOf(definition.MaxComputeResource)];
  checkOrder(['MinComputeResource'], minAcu, maxAcu);
  checkOrder(['MinGpuQuantity'], definition.MinGpuQuantity, definition.MaxGpuQuantity);
  ray?.WorkerGroups?.forEach(({ MinWorkerQuantity, MaxWorkerQuantity }, at) =>
    checkOrder(['RayConfig', 'WorkerGroups', at, 'MinWorkerQuantity'], MinWorkerQuantity, MaxWorkerQuantity),
  );

  const step = GroupType === 'Job' ? 8 : 16;
  if (maxAcu !== undefined && maxAcu % step !== 0) {
    warn(['MaxComputeResource'], `AnalyticDB takes steps of ${step}ACU for ${GroupType} groups`);
  }
  if (GroupType === 'Interactive' && minAcu !== undefined && minAcu < 16) {
    warn(['MinComputeResource'], 'AnalyticDB takes at least 16ACU for Interactive groups');
  }
  if (ray?.UserDefinedRequirements && definition.Classification !== 'AI') {
    warn(['RayConfig', 'UserDefinedRequirements'], 'AnalyticDB takes it only when Classification is AI');
  }
  if (!plan || plan.Enabled === false) return;
  if (definition.MaxGpuQuantity === undefined)
    warn(['GpuElasticPlan'], 'without MaxGpuQuantity its windows have no limit');
  if (!plan.Rules?.length) warn(['GpuElasticPlan'], 'it has no rules, so the budget is always MinGpuQuantity');
  plan.Rules?.forEach((rule, at) => {
    const remark = remarkOnWindows(rule, floorTo(nowMs, SECOND_MS));
    if (remark) warn(['GpuElasticPlan', 'Rules', at], remark);
  });
}

function remarkOnWindows(rule: PlanRule, fromMs: number): string | undefined {
  const [start, end] = [parseCron(rule.StartCronExpression), parseCron(rule.EndCronExpression)];
  for (let count = 0, atMs = fromMs; count < WINDOWS_CHECKED; count++) {
    const startMs = start.after(atMs);
    if (startMs === undefined) return count === 0 ? 'its start never comes' : undefined;
    const endMs = end.after(startMs - SECOND_MS);
    if (endMs === undefined) return 'its last window never ends';
    if (endMs - startMs < HOUR_MS) return 'AnalyticDB wants at least 1 hour from start to end';
    atMs = endMs;
  }
  return undefined;
}

/** `all` is what the pool would have after an edit, in its stored order; `given` is what the edit brings. */
export function reviewPool(all: Definition[], given: Given[], capacity: Capacity, findings: Findings): void {
  const pathOf = (definition: Definition, ...at: Path): Path => {
    const start = given.find(
      (one) => one.definition.GroupName.toLowerCase() === definition.GroupName.toLowerCase(),
    )?.path;
    return start ? [...start, ...at] : [];
  };
  const handOvers = handOversOf(all);
  const loop = findLoop(handOvers);
  if (loop) {
    const paths = loop.map(({ holder, index }) => pathOf(holder, 'Rules', index));
    const names = [loop[0]!.source, ...loop.slice(0, 10).map(({ target }) => target)];
    findings.error(paths.findLast((path) => path.length > 0) ?? [], `the rules form a loop: ${names.join(' -> ')}`);
  }
  const names = new Set([DEFAULT_GROUP, ...all.map(({ GroupName }) => GroupName.toLowerCase())]);
  for (const { source, target, holder, index } of handOvers) {
    const missing = [source, target].find((name) => !names.has(name.toLowerCase()));
    if (missing) {
      findings.warn(
        pathOf(holder, 'Rules', index),
        `there is no group ${missing}, so a rule of ${holder.GroupName} does nothing`,
      );
    }
  }

  const groupOfUser = new Map<string, string>();
  for (const definition of all) {
    for (const user of usersOf(definition)) {
      const first = groupOfUser.get(user);
      if (first === undefined) groupOfUser.set(user, definition.GroupName);
      else
        findings.warn(
          pathOf(definition, 'GroupUsers'),
          `${user} is in ${first} and ${definition.GroupName}, and counts toward ${first}`,
        );
    }
  }

  const checkSum = (
    unit: string,
    has: number | undefined,
    maximumOf: (one: Definition) => number | undefined,
  ): void => {
    const sum = all.reduce((total, definition) => total + (maximumOf(definition) ?? 0), 0);
    if (has === undefined || sum <= has) return;
    findings.warn([], `the groups' maximums add up to ${sum} ${unit}, and the pool has ${roundedTo(has, 2)}`);
  };
  checkSum('ACU', capacity.acu, ({ MaxComputeResource }) => acuOf(MaxComputeResource));
  checkSum('devices', capacity.devices, ({ MaxGpuQuantity }) => MaxGpuQuantity);
}
