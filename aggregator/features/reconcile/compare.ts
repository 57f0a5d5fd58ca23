import { slurmOutcome } from '../../../common/clients/slurm-endings.js';
import { toOutcome } from '../../../common/formats/outcomes.js';
import { groupBy } from '../../../common/group-by.js';
import { HOUR_MS, MINUTE_MS, SECOND_MS } from '../../../common/units.js';
import type { SlurmRun } from '../../../proto/generated/poolstat/v1/reconcile.js';
import { strongerOf } from '../../model/endings/ending.js';
import type { Cause, Mismatch } from './causes.js';
import type { FileTraits } from './file-traits.js';
import { hostsOf, overlapMs, type Part, type Span, spanOf } from './runs.js';
import { ROUNDING_MS, type Site } from './site.js';

export type SiteView = Pick<Site, 'nodeOf' | 'toleranceMs' | 'keptSinceMs'>;

export interface Amounts {
  ours: number;
  theirs: number;
}

/** Without --noconvert, sacct rounds memory to three digits. */
const MEMORY_TOLERANCE = 0.01;
const THREADS_PER_CORE = [2, 4, 8];

const sum = <Item>(items: Item[], amountOf: (item: Item) => number): number =>
  items.reduce((total, item) => total + amountOf(item), 0);
const showTime = (timeMs: number): string => `${new Date(timeMs).toISOString().slice(0, 19)}Z`;
const showHours = (ms: number): string => `${Number((ms / HOUR_MS).toFixed(6))}`;

const insideMs = (span: Span, part: Part): number => Math.max(0, overlapMs(span, part));

/** Of the blind time within a record, the share that was charged all the same. Release 0.1.0 charged none. */
function bridgedShareOf(part: Part, blindSpans: Span[]): number {
  const blindMs = sum(blindSpans, (blind) => insideMs(blind, part));
  return blindMs && Math.max(0, Math.min(part.estimatedMs, blindMs - part.unmeasuredMs)) / blindMs;
}

/** One of Slurm's runs beside the ledger's records of it. */
export class RunComparison {
  private readonly span: Span;
  private readonly toleranceMs: number;
  /** The last record on each node that has one. */
  private readonly seen: Part[];
  /** Slurm's names of the nodes that have none. */
  private readonly unseen: string[];
  private readonly nodeCount: number;
  /** Undefined if Slurm does not give it, or the run goes on. */
  private readonly elapsedMs: number | undefined;
  private readonly suspendedMs: number;

  constructor(
    private readonly run: SlurmRun,
    private readonly parts: Part[],
    private readonly site: SiteView,
    private readonly file: FileTraits,
  ) {
    const byNode = groupBy(parts, ({ node }) => node);
    const hosts = hostsOf(run);
    this.span = spanOf(run);
    this.toleranceMs = site.toleranceMs([...byNode.keys(), ...hosts]);
    this.seen = [...byNode.values()].map((own) => own.reduce((a, b) => (b.toMs > a.toMs ? b : a)));
    this.nodeCount = hosts.length || (run.nodeCount ?? Math.max(1, byNode.size));
    const lacking = hosts.filter((host) => !byNode.has(site.nodeOf(host)?.name ?? ''));
    this.unseen = byNode.size < this.nodeCount ? lacking : [];

    const lengthMs = this.span.toMs - this.span.fromMs;
    const elapsedMs =
      run.elapsedSeconds === undefined
        ? lengthMs - (run.suspendedSeconds ?? 0) * SECOND_MS
        : run.elapsedSeconds * SECOND_MS;
    this.elapsedMs = run.running || !Number.isFinite(elapsedMs) ? undefined : elapsedMs;
    this.suspendedMs = Number.isFinite(lengthMs) ? lengthMs - elapsedMs : (run.suspendedSeconds ?? 0) * SECOND_MS;
  }

  /** Slurm's CPUs as threads, which is how the ledger counts them. */
  private get theirThreads(): number | undefined {
    const { run, seen, unseen, site } = this;
    if (run.cpus === undefined) return undefined;
    const factorOf = (node: string): number => site.nodeOf(node)?.threadsPerCpu ?? 1;
    const seenCpus = sum(seen, ({ node, cores = 0 }) => cores / factorOf(node));
    const restFactor = factorOf(unseen[0] ?? seen[0]?.node ?? '');
    return sum(seen, ({ cores = 0 }) => cores) + (run.cpus - seenCpus) * restFactor;
  }

  get coreMs(): Amounts | undefined {
    return this.held(this.theirThreads, ({ coreMs }) => coreMs);
  }

  get deviceMs(): Amounts | undefined {
    return this.held(this.run.devices, ({ deviceMs }) => deviceMs);
  }

  /** The ledger has records of it, and none says how it ended. */
  get lacksOutcome(): boolean {
    return this.parts.length > 0 && slurmOutcome(this.run.state) !== undefined && !this.ending();
  }

  mismatches(): Mismatch[] {
    if (this.parts.length === 0) return [{ field: 'record', ours: 'absent', theirs: 'present', ...this.whyUnseen() }];
    const edges = [this.start(), this.end()];
    const isWhole = this.seen.length === this.nodeCount;
    const [cpus, memory, devices] = isWhole ? [this.cpus(), this.memory(), this.devices()] : [];
    const timeCause = edges.find((edge) => edge?.cause === 'truncated')?.cause;
    return [
      ...edges,
      isWhole
        ? undefined
        : { field: 'nodes', ours: `${this.seen.length}`, theirs: `${this.nodeCount}`, ...this.whyUnseen() },
      cpus,
      memory,
      devices,
      // Hours differ whenever the size does, which has been said.
      cpus ? undefined : this.hours('coreHours', this.coreMs, ({ cores = 0 }) => cores, timeCause),
      devices
        ? undefined
        : this.hours('deviceHours', this.deviceMs, ({ devices }) => devices, timeCause ?? this.whyDevicesDiffer()),
      ...this.names(),
      ...this.outcome(),
    ].filter((mismatch) => mismatch !== undefined);
  }

  private held(size: number | undefined, amountOf: (part: Part) => number): Amounts | undefined {
    if (size === undefined || this.elapsedMs === undefined) return undefined;
    return { ours: sum(this.parts, amountOf), theirs: size * this.elapsedMs };
  }

  /** How much of a span the ledger was blind to on a node and did not charge, and mostly why. */
  private blindness(host: string, span: Span): { ms: number; cause: Cause } {
    const node = this.site.nodeOf(host);
    if (!node) return { ms: Infinity, cause: 'no-agent' };
    const own = this.parts.filter((part) => part.node === node.name);
    const overlaps = node.blindSpans
      .filter((blind) => overlapMs(blind, span) >= 0)
      .map((blind) => {
        const common = { fromMs: Math.max(blind.fromMs, span.fromMs), toMs: Math.min(blind.toMs, span.toMs) };
        const bridgedMs = sum(own, (part) => insideMs(common, part) * bridgedShareOf(part, node.blindSpans));
        return { ms: overlapMs(blind, span) - bridgedMs, cause: blind.cause };
      });
    const longest = overlaps.reduce((a, b) => (b.ms > a.ms ? b : a), { ms: -1, cause: 'unexplained' });
    return { ms: sum(overlaps, ({ ms }) => ms), cause: longest.cause };
  }

  /** Why none of some nodes has a record of a span. */
  private whyMissed(hosts: string[], span: Span): Cause {
    const lengthMs = span.toMs - span.fromMs;
    if (span.toMs < this.site.keptSinceMs) return 'beyond-retention';
    const causes = hosts.map((host) => {
      const { ms, cause } = this.blindness(host, span);
      if (cause === 'no-agent') return cause;
      return Number.isFinite(span.fromMs) && ms >= lengthMs - this.toleranceMs ? cause : 'unexplained';
    });
    return causes.includes('unexplained') ? 'unexplained' : (causes[0] ?? 'unexplained');
  }

  private whyUnseen(): Pick<Mismatch, 'cause' | 'hint'> {
    const { unseen, span, run, seen } = this;
    const cause = this.whyMissed(unseen, span);
    const lengthMs = Math.min(span.toMs - span.fromMs, (run.elapsedSeconds ?? Infinity) * SECOND_MS + this.suspendedMs);
    const named =
      unseen.length > 3 ? `${unseen.slice(0, 3).join(', ')} and ${unseen.length - 3} more` : unseen.join(', ');
    if (cause !== 'unexplained') return { cause, hint: cause === 'beyond-retention' ? undefined : named };
    if (!run.running && lengthMs <= this.toleranceMs - ROUNDING_MS + SECOND_MS)
      return { cause: 'shorter-than-interval' };
    if (seen.length > this.nodeCount) return { cause: 'unexplained' };
    if (unseen.length === 0) return { cause, hint: 'the file does not name its nodes' };
    return {
      cause,
      hint: `nothing on ${named}; a job that runs no step on a node is seen there only with PrologFlags=Contain`,
    };
  }

  /** sacct -T puts the edges of its range in place of the times that lie outside it. */
  private isTruncated(edge: 'start' | 'end', timeMs: number): boolean {
    const { atMs, count } = edge === 'start' ? this.file.firstStart : this.file.lastEnd;
    return timeMs === atMs && (count > 1 || timeMs % MINUTE_MS === 0 || this.run.running);
  }

  private edge(field: 'start' | 'end', oursMs: number, theirsMs: number): Mismatch | undefined {
    const missedMs = field === 'start' ? oursMs - theirsMs : theirsMs - oursMs;
    if (!Number.isFinite(missedMs) || Math.abs(missedMs) <= this.toleranceMs) return undefined;
    const between = { fromMs: Math.min(oursMs, theirsMs), toMs: Math.max(oursMs, theirsMs) };
    const nodes = this.seen.map(({ node }) => node);
    const surplusCause = this.isTruncated(field, theirsMs) ? 'truncated' : 'unexplained';
    const cause = missedMs > 0 ? this.whyMissed(nodes, between) : surplusCause;
    return { field, ours: showTime(oursMs), theirs: showTime(theirsMs), cause };
  }

  private start(): Mismatch | undefined {
    return this.edge(
      'start',
      this.parts.reduce((first, { fromMs }) => Math.min(first, fromMs), Infinity),
      this.span.fromMs,
    );
  }

  private end(): Mismatch | undefined {
    const oursMs = this.parts.reduce((last, { toMs }) => Math.max(last, toMs), 0);
    if (!this.run.running) return this.edge('end', oursMs, this.span.toMs);
    // It has gone on since Slurm was asked, so only an earlier end is a difference.
    const mismatch = oursMs < this.span.toMs ? this.edge('end', oursMs, this.span.toMs) : undefined;
    const hint = mismatch?.cause === 'unexplained' ? 'see sacctmgr show runawayjobs' : undefined;
    return mismatch && { ...mismatch, theirs: 'running', hint };
  }

  private whySizeDiffers(): Cause | undefined {
    if (this.parts.some(({ isSplit }) => isSplit)) return 'several-rows';
    return this.parts.some(({ isUnconfirmed }) => isUnconfirmed) ? 'reservation-unconfirmed' : undefined;
  }

  private cpus(): Mismatch | undefined {
    const { seen, run, site, file, theirThreads } = this;
    const ours = sum(seen, ({ cores = 0 }) => cores);
    if (theirThreads === undefined || Math.abs(ours - theirThreads) < 0.01) return undefined;
    const mayCountCores = ({ node }: Part): boolean =>
      site.nodeOf(node)?.threadsPerCpu === undefined && !file.nodesCountingThreads.has(node);
    const countsCores = THREADS_PER_CORE.includes(ours / run.cpus!) && seen.every(mayCountCores);
    const cause = this.whySizeDiffers() ?? (countsCores ? 'cores-as-threads' : 'unexplained');
    const isKnown = seen.every(({ cores }) => cores !== undefined);
    return { field: 'cpus', ours: isKnown ? `${ours}` : 'unknown', theirs: `${theirThreads}`, cause };
  }

  private memory(): Mismatch | undefined {
    const theirs = this.run.memoryBytes;
    // Where Slurm schedules no memory, it still prints what was asked for.
    const ours = sum(this.seen, ({ memoryBytes = NaN }) => memoryBytes);
    if (theirs === undefined || !(Math.abs(ours - theirs) > MEMORY_TOLERANCE * theirs)) return undefined;
    return {
      field: 'memoryBytes',
      ours: `${ours}`,
      theirs: `${Math.round(theirs)}`,
      cause: this.whySizeDiffers() ?? 'unexplained',
    };
  }

  private whyDevicesDiffer(): Cause | undefined {
    const { run, seen, file } = this;
    const count = sum(seen, ({ devices }) => devices);
    if (run.devices === 0 && run.sharesDevices) return 'shared-device';
    if (run.devices === 0 && !file.hasDevices) return 'gpus-not-accounted';
    // The time charged is told from the cores, which a gap takes away as it does the devices.
    const isShare = ({ devices, deviceMs, coreMs, cores = Infinity }: Part): boolean =>
      deviceMs < (0.9 * devices * coreMs) / cores;
    return count <= (run.devices ?? 0) && seen.some(isShare) ? 'shared-device' : undefined;
  }

  private devices(): Mismatch | undefined {
    const [ours, theirs] = [sum(this.seen, ({ devices }) => devices), this.run.devices];
    if (theirs === undefined || ours === theirs) return undefined;
    const cause = this.whyDevicesDiffer() ?? this.whySizeDiffers() ?? 'unexplained';
    const hint =
      cause === 'unexplained' && ours > theirs
        ? 'a job is also charged for a device that it uses without a grant'
        : undefined;
    return { field: 'devices', ours: `${ours}`, theirs: `${theirs}`, cause, hint };
  }

  private hours(
    field: 'coreHours' | 'deviceHours',
    amounts: Amounts | undefined,
    sizeOf: (part: Part) => number,
    known: Cause | undefined,
  ): Mismatch | undefined {
    if (!amounts) return undefined;
    const { ours, theirs } = amounts;
    const seenSize = sum(this.seen, sizeOf);
    const size = Math.max(seenSize, this.elapsedMs ? theirs / this.elapsedMs : 0);
    const shortMs = theirs - ours;
    const slackMs = size * this.toleranceMs;
    if (Math.abs(shortMs) <= slackMs) return undefined;

    const shares = [
      ...this.seen.map((part) => ({ host: part.node, size: sizeOf(part) })),
      ...this.unseen.map((host) => ({ host, size: (size - seenSize) / this.unseen.length })),
    ];
    const blind = shares.map(({ host, size }) => {
      const { ms, cause } = this.blindness(host, this.span);
      return { ms: size * Math.min(ms, this.elapsedMs! + this.suspendedMs), cause };
    });
    const isBlind = shortMs > 0 && sum(blind, ({ ms }) => ms) >= shortMs - slackMs;
    // The agent notices a suspension a little late, so cores can differ either way by as much.
    const mayBeSuspension = shortMs < 0 || field === 'coreHours';
    const isSuspension = mayBeSuspension && Math.abs(shortMs) <= size * this.suspendedMs + slackMs;
    const blindCause = isBlind ? blind.reduce((a, b) => (b.ms > a.ms ? b : a)).cause : undefined;
    const cause = known ?? blindCause ?? (isSuspension ? 'suspended' : this.whySizeDiffers()) ?? 'unexplained';
    return { field, ours: showHours(ours), theirs: showHours(theirs), cause };
  }

  private names(): Mismatch[] {
    const differing = (field: 'owner' | 'account', theirs: string): Mismatch[] => {
      // Slurm's database keeps names in lower case.
      const ours = this.seen.find((part) => part[field] && part[field].toLowerCase() !== theirs.toLowerCase())?.[field];
      return theirs && ours ? [{ field, ours, theirs, cause: 'unexplained' }] : [];
    };
    return [...differing('owner', this.run.user), ...differing('account', this.run.account)];
  }

  private ending(): Part['ending'] {
    const ending = this.seen.reduce<Part['ending']>((best, part) => strongerOf(best, part.ending), undefined);
    return toOutcome(ending?.outcome) === 'unknown' ? undefined : ending;
  }

  private outcome(): Mismatch[] {
    const [ending, theirs] = [this.ending(), slurmOutcome(this.run.state)];
    if (!ending || !theirs) return [];
    const hint = `the ledger has it from the ${ending.source}`;
    if (ending.outcome !== theirs)
      return [{ field: 'outcome', ours: ending.outcome, theirs, cause: 'unexplained', hint }];
    // For any other outcome, Slurm's controller and its database give different codes.
    const { exitCode } = this.run;
    if (theirs !== 'failed' || !exitCode || ending.exitCode === undefined || ending.exitCode === exitCode) return [];
    return [{ field: 'exitCode', ours: `${ending.exitCode}`, theirs: `${exitCode}`, cause: 'unexplained', hint }];
  }
}
