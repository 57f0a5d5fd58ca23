import { addKnown } from '../../common/units.js';
import type { AllocationFacts, DeviceFacts, Resources } from '../../proto/generated/poolstat/v1/report.js';
import { resolveClaims, shareDevices } from './device-claims.js';
import type { Cgroup } from './cgroups.js';
import type { Group } from './grouping.js';
import type { RuntimeName } from './place.js';
import type { Runtime } from './runtimes/runtime.js';

export interface FactsHost {
  nodeName: string;
  ownerLabel: string;
  cpuCount: number;
  memoryBytes: number;
  coreMhz: number | undefined;
  devices: readonly DeviceFacts[];
  runtimeNamed(name: RuntimeName): Runtime;
}

// The aggregator refuses more.
const MAX_LABELS = 64;
const MAX_LABEL_KEY = 317;
const MAX_TEXT = 1024;
const MAX_CORES = 1e6;
const MAX_AMOUNT = 2 ** 56;
export const MAX_ALLOCATIONS = 4096;

const RESOURCES = ['cpuCores', 'cpuMhz', 'memoryBytes', 'diskBytes'] as const;

/** Whatever a runtime sent, this is text of a bounded length. */
export function boundedText(text: unknown): string {
  return typeof text === 'string' ? text.slice(0, MAX_TEXT).replace(/[\ud800-\udbff]$/, '') : '';
}

/** Keeps the real amounts. Undefined when there is none. */
export function knownResources(resources: Resources | undefined): Resources | undefined {
  let known: Resources | undefined;
  for (const key of RESOURCES) {
    const amount = resources?.[key];
    const most = key === 'cpuCores' ? MAX_CORES : MAX_AMOUNT;
    if (typeof amount === 'number' && amount >= 0 && amount <= most) (known ??= {})[key] = amount;
  }
  return known;
}

function knownTime(timeMs: number = NaN): number | undefined {
  return timeMs > 0 && timeMs < Number.MAX_SAFE_INTEGER ? Math.round(timeMs) : undefined;
}

export function allocationId(runtime: Runtime, id: string, nodeName: string): string {
  return runtime.hasLocalIds ? `${id}@${nodeName}` : id;
}

/** Facts are built again whenever any allocation comes or goes, and most labels are then as they were. */
const boundedBefore = new WeakMap<object, Record<string, string>>();

function boundedLabels(labels: Record<string, string> | undefined, ownerLabel: string): Record<string, string> {
  if (typeof labels !== 'object') return {};
  if (boundedBefore.has(labels)) return boundedBefore.get(labels)!;
  const keys = Object.keys(labels).filter((key) => key !== '' && key.length <= MAX_LABEL_KEY && key !== '__proto__');
  keys.sort().sort((a, b) => Number(b === ownerLabel) - Number(a === ownerLabel));
  const bounded = Object.fromEntries(keys.slice(0, MAX_LABELS).map((key) => [key, boundedText(labels[key])]));
  boundedBefore.set(labels, bounded);
  return bounded;
}

/** The sum of a resource is known only when every part is. */
function sumOfAll(parts: Resources[]): Resources {
  if (parts.length === 1) return parts[0]!;
  const sum: Resources = {};
  for (const key of RESOURCES) {
    const amounts = parts.map((part) => part[key]);
    if (!amounts.includes(undefined)) sum[key] = amounts.reduce(addKnown, undefined);
  }
  return sum;
}

/**
 * Adds up an amount over an allocation's tasks, or takes that of the whole. Where either has several cgroups, each has
 * the settings of its own controllers only, and the tightest holds.
 */
function overCgroups({ tops, hasWhole }: Group, amountOf: (cgroup: Cgroup) => Resources): Resources {
  const parts = new Map<string | undefined, Resources>();
  for (const { task, cgroup } of tops) {
    if ((hasWhole && task !== undefined) || cgroup.folder.place.annex) continue;
    const part = { ...amountOf(cgroup) };
    for (const key of RESOURCES) {
      const other = parts.get(task)?.[key];
      if (other !== undefined) part[key] = Math.min(other, part[key] ?? other);
    }
    parts.set(task, part);
  }
  return sumOfAll([...parts.values()]);
}

/** A limit above all that the host has keeps nothing for anyone. */
function reservedByCgroups(group: Group, runtime: Runtime, { cpuCount, memoryBytes }: FactsHost): Resources {
  const reserved = overCgroups(group, (cgroup) => runtime.reservedBy(cgroup, cpuCount));
  if ((reserved.cpuCores ?? 0) > cpuCount) reserved.cpuCores = undefined;
  if ((reserved.memoryBytes ?? 0) > memoryBytes) reserved.memoryBytes = undefined;
  return reserved;
}

function factsOf(group: Group, wrapper: AllocationFacts | undefined, host: FactsHost): AllocationFacts {
  const runtime = host.runtimeNamed(group.runtime);
  const { description = {}, tops } = group;
  const reserved = { ...(description.reserved ?? reservedByCgroups(group, runtime, host)) };
  // A suspended job's cores are free for others, whatever its cgroup still says.
  if (description.suspended) reserved.cpuCores = 0;
  if (reserved.cpuMhz !== undefined && host.coreMhz) reserved.cpuCores ??= reserved.cpuMhz / host.coreMhz;
  const labels = boundedLabels(description.labels, host.ownerLabel);
  const labelled = Object.hasOwn(labels, host.ownerLabel) ? labels[host.ownerLabel] : undefined;
  const births = tops.map(({ cgroup }) => cgroup.folder.bornMs ?? NaN);
  const startedMs = description.startedMs ?? Math.min(...births);
  // What a scheduler says of a job outranks what the job says of the containers that it starts.
  const job =
    !runtime.isScheduler && wrapper && host.runtimeNamed(group.wrapper!.runtime).isScheduler ? wrapper : undefined;
  return {
    id: allocationId(runtime, description.id ?? group.id, host.nodeName),
    runtime: runtime.name,
    name: boundedText(description.name),
    namespace: job?.namespace ?? boundedText(description.namespace),
    jobId: boundedText(description.jobId),
    jobName: boundedText(description.jobName),
    owner: job?.owner || boundedText(description.user || labelled || description.namespace),
    queue: job?.queue ?? boundedText(description.queue),
    labels,
    reserved: knownResources(reserved),
    reservedEstimated: runtime.isScheduler && !description.reserved && knownResources(reserved) !== undefined,
    limits: knownResources(overCgroups(group, ({ limits }) => limits)),
    devices: [],
    suspended: description.suspended || undefined,
    infrastructure: (description.infrastructure && !description.devicesAreGranted) || undefined,
    startedMs: knownTime(startedMs),
    submittedMs: knownTime(description.submittedMs),
    restarts: description.restarts || undefined,
  };
}

/** What an allocation reserves inside another's reservation is counted already. */
function dropNestedReservation(facts: AllocationFacts, outer: Resources | undefined): void {
  if (!outer || !facts.reserved) return;
  const kept = { ...facts.reserved };
  if (outer.cpuCores !== undefined || outer.cpuMhz !== undefined) kept.cpuCores = kept.cpuMhz = undefined;
  if (outer.memoryBytes !== undefined) kept.memoryBytes = undefined;
  facts.reserved = knownResources(kept);
}

/** The facts of each group, which come outer ones first. */
export function buildFacts(groups: readonly Group[], host: FactsHost): Map<Group, AllocationFacts> {
  const facts = new Map<Group, AllocationFacts>();
  const ids = new Set<string>();
  const granted: AllocationFacts['devices'][] = [];
  const accessed: AllocationFacts['devices'][] = [];
  for (const group of groups) {
    const built = factsOf(group, group.wrapper && facts.get(group.wrapper), host);
    // Two cgroups can resolve to one id, as when a job is requeued under a new SLUID before the old one is gone.
    if (ids.has(built.id)) built.id = `${group.runtime}-${group.id}@${host.nodeName}`;
    ids.add(built.id);
    for (let outer = group.wrapper; outer; outer = outer.wrapper)
      dropNestedReservation(built, facts.get(outer)?.reserved);
    facts.set(group, built);

    const claims = group.description?.devices ?? [];
    if (claims.length === 0 || built.infrastructure || host.devices.length === 0) continue;
    // A scheduler that runs inside another's allocation grants the same devices a second time.
    const own = group.wrapper ? claims.map((claim) => ({ ...claim, mayOverlap: true })) : claims;
    const { reservations, unknownIds } = resolveClaims(own, host.devices);
    built.devices = reservations;
    const isGranted = host.runtimeNamed(group.runtime).isScheduler || group.description?.devicesAreGranted;
    (isGranted ? granted : accessed).push(reservations);
    if (isGranted && unknownIds[0] !== undefined) built.unmatchedDeviceId = boundedText(unknownIds[0]);
  }
  shareDevices(granted, accessed, host.devices);
  return facts;
}
