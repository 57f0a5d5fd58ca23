import { isDeepStrictEqual } from 'node:util';
import { usableLabels } from '../../common/node-labels.js';
import { settlesWithin } from '../../common/wait.js';
import type {
  AllocationFacts,
  DeviceFacts,
  Problem,
  SchedulingFacts,
} from '../../proto/generated/poolstat/v1/report.js';
import { bootId } from '../host/boot.js';
import { findHostRoot, isKernelFilesystem, KernelFiles } from '../host/kernel-files.js';
import { kernelLogOf } from '../host/kernel-log.js';
import { ALLOCATIONS_UNKNOWN } from '../node-faults.js';
import type { AllocationSource, ProcessPlace, SourceContext } from '../source.js';
import { type Cgroup, Cgroups } from './cgroups.js';
import { EndingWatch } from './endings/ending-watch.js';
import { OomKills } from './endings/oom-kills.js';
import { SavedRuns } from './endings/saved-runs.js';
import { allocationId, boundedText, buildFacts, knownResources, MAX_ALLOCATIONS } from './facts.js';
import { type Group, groupCgroups, type Grouping, placeKey } from './grouping.js';
import { type PathRules, placesOfText, type RuntimeName } from './place.js';
import { PROMPT_MS, RuntimeLink } from './runtime-link.js';
import { RUNTIMES } from './runtimes/index.js';
import type { RuntimeHost } from './runtimes/runtime.js';
import type { AllocationSettings } from './settings.js';
import { userFinder } from './unix-users.js';
import { sampleOf } from './usage.js';

const sameItems = (a: readonly unknown[], b: readonly unknown[]): boolean =>
  a.length === b.length && a.every((item, at) => item === b[at]);

/** Joins what the cgroups measure with what the runtimes say. It groups them anew only when either has changed. */
export class AllocationTracker implements AllocationSource {
  readonly cgroups: Cgroups;
  readonly links: Map<RuntimeName, RuntimeLink>;
  readonly oomKills: OomKills;
  private readonly pathRules: PathRules = {
    runtimes: RUNTIMES,
    isChosenUnit: (unit) => this.settings.systemdUnit.some((pattern) => pattern.test(unit)),
  };
  private readonly stopping = new AbortController();
  /** Apart from the cgroups' files, as another user's process may be hidden from us and that is no problem. */
  private readonly processFiles = new KernelFiles(0);
  private readonly endings: EndingWatch;
  private devices: readonly DeviceFacts[] = [];
  private occupied: readonly Cgroup[] = [];
  private grouping: Grouping = { groups: [], found: new Map(), members: new Map() };
  private groupedFrom: unknown[] = [];
  private factsFrom: Grouping | undefined;
  private facts = new Map<Group, AllocationFacts>();
  private scheduling: SchedulingFacts = {
    schedulable: undefined,
    nomadNodeId: '',
    unschedulableReason: '',
    labels: {},
  };

  constructor(
    private readonly context: SourceContext,
    private readonly settings: AllocationSettings & { kernelLog?: string },
    private readonly nowMs: () => number,
    environment: NodeJS.ProcessEnv,
  ) {
    const { nodeName, procRoot, sysRoot } = context;
    this.cgroups = new Cgroups(procRoot, sysRoot, this.pathRules);
    const hostRoot = findHostRoot(context, settings.hostRoot);
    const host: RuntimeHost = {
      nodeName,
      procRoot,
      hostRoot,
      isLocal:
        isKernelFilesystem(procRoot) &&
        Object.values(this.cgroups.layout).some(({ folder }) => isKernelFilesystem(folder)),
      settings,
      environment,
      hasFolder: (pattern) => this.cgroups.tree.hasFolder(pattern),
      findUser: userFinder(hostRoot),
      devices: () => this.devices,
      signal: this.stopping.signal,
    };
    const link = (runtime: (typeof RUNTIMES)[number]): RuntimeLink =>
      new RuntimeLink(runtime, runtime.connect(host), settings.runtimeRefreshMs, nowMs);
    this.links = new Map(RUNTIMES.map((runtime) => [runtime.name, link(runtime)]));
    const { isLocal } = host;
    const kernelLog = kernelLogOf(settings.kernelLog, isLocal);
    this.oomKills = new OomKills({ layout: this.cgroups.layout, procRoot, isLocal, kernelLog });
    this.endings = new EndingWatch(
      this.oomKills,
      new SavedRuns(context.dataDir, context.log),
      (runtime) => this.links.get(runtime)?.connection,
      nowMs,
      bootId(procRoot),
    );
  }

  async start(): Promise<void> {
    this.occupied = await this.cgroups.read(this.nowMs());
    for (let answers = this.ask(false); answers.length > 0; answers = this.ask(true)) await Promise.all(answers);
  }

  async read(devices: readonly DeviceFacts[]): ReturnType<AllocationSource['read']> {
    this.devices = devices;
    this.occupied = await this.cgroups.read(this.nowMs());
    const promptUntilMs = performance.now() + PROMPT_MS;
    for (let answers = this.ask(false); answers.length > 0; answers = this.ask(true)) {
      const leftMs = promptUntilMs - performance.now();
      if (leftMs <= 0) break;
      await settlesWithin(Promise.all(answers), leftMs);
    }
    if (this.factsFrom !== this.grouping) this.updateFacts(devices);
    this.factsFrom = this.grouping;
    const oomKills = this.endings.update(this.facts, this.blindSpot() === undefined);
    const questions = this.stopping.signal.aborted ? [] : this.endings.ask();
    if (questions.length > 0) await settlesWithin(Promise.all(questions), PROMPT_MS);
    return {
      samples: Array.from(this.facts, ([group, { id }]) => sampleOf(id, group, this.endings.killsOf(id))),
      endings: this.endings.takeNews(),
      oomKills,
      facts: [...this.facts.values()],
      scheduling: this.scheduling,
      incomplete: this.blindSpot() !== undefined,
      problems: this.problems(devices.length > 0),
    };
  }

  readonly locate = (pid: number): ProcessPlace | undefined => {
    const { procRoot, nodeName } = this.context;
    const place = placesOfText(this.processFiles.read(`${procRoot}/${pid}/cgroup`) ?? '', this.pathRules).at(-1);
    if (!place) return undefined;
    const { members } = this.grouping;
    const member = members.get(placeKey(place)) ?? members.get(placeKey({ ...place, task: undefined }));
    const facts = member && this.facts.get(member.group);
    if (facts) return { allocationId: facts.id, task: member.task ?? '', running: true };
    if (place.annex) return undefined;
    const id = allocationId(this.links.get(place.runtime)!.runtime, place.id, nodeName);
    const running = [...this.facts.values()].some((known) => known.id === id);
    return { allocationId: id, task: boundedText(place.task), running };
  };

  stop(): Promise<void> {
    this.stopping.abort();
    this.cgroups.close();
    this.endings.close();
    return Promise.resolve();
  }

  /** Groups the cgroups and asks the runtimes about what is new. A container can turn out to be a scheduler's task. */
  private ask(onlyIfNew: boolean): Promise<void>[] {
    if (this.stopping.signal.aborted) return [];
    this.regroup(this.occupied);
    return [...this.links.values()].flatMap((link) => link.poll(onlyIfNew) ?? []);
  }

  private regroup(cgroups: readonly Cgroup[]): void {
    const revisions = Array.from(this.links.values(), ({ revision }) => revision);
    const groupedFrom = [cgroups, this.cgroups.memoryBytes, ...this.devices, ...revisions];
    if (sameItems(groupedFrom, this.groupedFrom)) return;
    this.groupedFrom = groupedFrom;
    this.grouping = groupCgroups(cgroups, (runtime, id) => this.links.get(runtime)!.connection.describe(id));
    for (const [runtime, link] of this.links) {
      link.setFound(this.grouping.found.get(runtime) ?? []);
      for (const id of link.connection.unseen?.() ?? []) {
        if (link.found.some((found) => found.id === id)) continue;
        const description = link.connection.describe(id);
        this.grouping.groups.push({
          runtime,
          id,
          description,
          tops: [],
          hasWhole: false,
          tasks: new Map(),
          wrapper: undefined,
        });
      }
    }
  }

  /** An object whose content stands is kept, as its identity says whether to send it again. */
  private updateFacts(devices: readonly DeviceFacts[]): void {
    const before = new Map(Array.from(this.facts.values(), (facts) => [facts.id, facts]));
    const facts = buildFacts(this.grouping.groups.slice(0, MAX_ALLOCATIONS), {
      nodeName: this.context.nodeName,
      ownerLabel: this.settings.ownerLabel,
      cpuCount: this.cgroups.cpuCount,
      memoryBytes: this.cgroups.memoryBytes,
      coreMhz: this.cgroups.coreMhz,
      devices,
      runtimeNamed: (name) => this.links.get(name)!.runtime,
    });
    for (const [group, built] of facts) {
      const known = before.get(built.id);
      // A task that restarts does not make its allocation younger.
      if (known && group.description?.startedMs === undefined) built.startedMs = known.startedMs;
      built.startedMs ??= this.endings.savedStartOf(group, built.id);
      if (known && JSON.stringify(known) === JSON.stringify(built)) facts.set(group, known);
    }
    this.facts = facts;

    const said = [...this.links.values()].flatMap(({ connection }) => connection.scheduling?.() ?? []);
    const first = <Key extends keyof SchedulingFacts>(key: Key): SchedulingFacts[Key] | undefined =>
      said.find((scheduling) => scheduling[key])?.[key];
    const scheduling = {
      schedulable: knownResources(first('schedulable')),
      cpuTotalMhz: knownResources({ cpuMhz: first('cpuTotalMhz') })?.cpuMhz,
      threadsPerCpu: first('threadsPerCpu'),
      nomadNodeId: boundedText(first('nomadNodeId')),
      unschedulableReason: boundedText(first('unschedulableReason')),
      unschedulableMessage: boundedText(said.find((one) => one.unschedulableReason)?.unschedulableMessage) || undefined,
      labels: usableLabels(Object.fromEntries(said.flatMap(({ labels = {} }) => Object.entries(labels)))),
    };
    if (!isDeepStrictEqual(scheduling, this.scheduling)) this.scheduling = scheduling;
  }

  /** Why allocations may be missing from the list. */
  blindSpot(): string | undefined {
    const isOverCap = this.grouping.groups.length > MAX_ALLOCATIONS;
    return isOverCap ? `only the first ${MAX_ALLOCATIONS} allocations are reported` : this.cgroups.tree.blindSpot;
  }

  /** While a runtime is in trouble: those that it has never described, and those that only its word keeps listed. */
  private inDoubt({ runtime }: RuntimeLink): Problem['subjects'] {
    const allocationIds = [...this.facts]
      .filter(([group]) => group.runtime === runtime.name)
      .filter(([{ tops }, { name, jobName }]) => name + jobName === '' || tops.length === 0)
      .map(([, { id }]) => id);
    return allocationIds.length > 0 ? { allocationIds, deviceIds: [] } : undefined;
  }

  private problems(hasDevices: boolean): Problem[] {
    const problems: Problem[] = [];
    const failure = this.cgroups.files.takeFailure();
    if (failure !== undefined) problems.push({ source: 'cgroups', message: boundedText(failure) });
    const blindSpot = this.blindSpot();
    if (blindSpot !== undefined) {
      problems.push({ source: 'cgroups', kind: ALLOCATIONS_UNKNOWN, message: boundedText(blindSpot) });
    }
    const allocationIds = [...this.facts]
      .filter(([{ tops }]) => tops.some(({ cgroup }) => cgroup.meter.hasImpossibleMemory))
      .map(([, { id }]) => id);
    if (allocationIds.length > 0) {
      const message = "an allocation's cgroup shows more memory than the host has, so its memory is unknown";
      problems.push({
        source: 'cgroups',
        kind: 'impossible-memory',
        message,
        subjects: { allocationIds, deviceIds: [] },
      });
    }
    for (const [source, link] of this.links) {
      for (const { message, advisory, needsDevices } of link.troubles()) {
        if (advisory || (needsDevices && !hasDevices)) continue;
        problems.push({ source, message: boundedText(message), subjects: this.inDoubt(link) });
      }
    }
    return problems;
  }
}
