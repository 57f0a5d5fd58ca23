import { randomBytes } from 'node:crypto';
import { invalid, messageOf } from '../../common/errors.js';
import { formatDuration, MINUTE_MS } from '../../common/units.js';
import type { DeviceHolding, IngestState } from '../../proto/generated/poolstat/store/v1/store.js';
import type { LiveReport, ReportBatch } from '../../proto/generated/poolstat/v1/ingest.js';
import { DeliveryCounts } from '../../proto/generated/poolstat/v1/nodes.js';
import { type Facts, Report, type Sample, type SchedulingFacts } from '../../proto/generated/poolstat/v1/report.js';
import { KnownFacts } from '../../proto/known-facts.js';
import { decode, encode } from '../../proto/rpc.js';
import { COMPACT_AFTER_MS, COMPACT_BATCH_REPORTS, firstCompactAfterMs } from '../compaction/schedule.js';
import { runningIndexEntries } from '../model/allocation-index.js';
import { slotsOf, slotSums } from '../model/buckets/slot-sums.js';
import { type Policy, policyAt } from '../model/policy.js';
import { packStoredReport, type StoredReport } from '../model/stored-report.js';
import { Tallies } from '../model/tally.js';
import { accountNode, type NodeAccount } from '../model/totals/account.js';
import { reportedCell, summarize } from '../model/totals/summary.js';
import type { NodeCommit, IngestPosition } from '../store/commits.js';
import type { ViewUpdate } from '../store/views.js';
import { LIMITS } from './limits.js';
import { areHoldingsOf, gapEvent, holdingsOf, trackFaults } from './report-events.js';
import { validateFacts, validateSample } from './validate.js';

export type History = NonNullable<NodeCommit['history']>;

/** What decides how reports are counted, at the time of a commit. */
export interface CountingRules {
  nowMs: number;
  lateHorizonMs: number;
  policies: readonly Policy[];
  /** Since when the node has been in maintenance; Infinity if it is not. */
  maintenanceSinceMs: number;
}

/** The latest report that was taken in, ready to become the node's view. */
interface Latest {
  report: StoredReport;
  sample: Sample;
  account: NodeAccount;
}

export function newStreamId(): string {
  return randomBytes(6).toString('base64url');
}

/**
 * Turns one stream's reports for one pool into what the store should write. It does no I/O. It moves ahead as if each
 * commit succeeded; when one does not, the stream ends and the session goes with it.
 */
export class Session {
  private readonly facts = new KnownFacts();
  private state: IngestState;
  private holdings: DeviceHolding[];
  private viewMs: number;
  private commits = 0;
  private uncompactedReports = 0;
  private compactAfterMs: number;
  /** The facts have changed in a report that was not stored, or since the view was written. */
  private storedFactsBehind = false;
  private viewFactsBehind = true;
  private latest: Latest | undefined;

  constructor(
    private readonly pool: string,
    readonly node: string,
    private readonly streamId: string,
    private readonly position: IngestPosition,
  ) {
    this.state = position.state;
    this.holdings = position.holdings;
    this.viewMs = position.viewMs;
    this.compactAfterMs = firstCompactAfterMs(node);
  }

  get token(): string {
    return `${this.streamId}:${this.commits}`;
  }

  get nextToken(): string {
    return `${this.streamId}:${this.commits + 1}`;
  }

  get hasOpenFaults(): boolean {
    return this.state.openFaults.length > 0;
  }

  committed(): void {
    this.commits++;
  }

  /** `leaving` ends the node's open faults: it has moved to another pool, and these are its last reports here. */
  takeBatches(batches: ReportBatch[], leaving: boolean, now: CountingRules): { history: History; refusals: string[] } {
    const delivery = { ...(this.state.delivery ?? DeliveryCounts.create()) };
    const state = (this.state = { ...this.state, delivery });
    const history: History = {
      cursors: new Map(),
      state,
      reports: [],
      slots: new Tallies(),
      events: [],
      indexEntries: [],
      compactAtMs: now.nowMs + this.compactAfterMs,
    };
    const refusals = new Set<string>();
    for (const batch of batches) {
      const lost = batch.firstSequence - 1 - (this.position.cursors.get(batch.epoch)?.sequence ?? 0);
      delivery.dropped += lost;
      state.missingReports += lost;
      batch.reports.forEach((bytes, at) => {
        let report: Report & { sample: Sample };
        try {
          report = this.admit(bytes, batch.clockOffsetMs, now);
        } catch (error) {
          delivery.refused++;
          state.missingReports++;
          return void refusals.add(messageOf(error));
        }
        if (report.toMs <= state.lastToMs) {
          this.storedFactsBehind = true;
          return void delivery.repeated++;
        }
        delivery.accepted++;
        this.count(report, bytes, { epoch: batch.epoch, sequence: batch.firstSequence + at }, history, now);
      });
      const cursor = { sequence: batch.firstSequence + batch.reports.length - 1, movedMs: now.nowMs };
      this.position.cursors.set(batch.epoch, cursor);
      history.cursors.set(batch.epoch, cursor);
    }
    if (this.latest && !areHoldingsOf(this.latest.account, this.holdings)) {
      history.holdings = this.holdings = holdingsOf(this.latest.account);
    }
    if (leaving) {
      history.events.push(...state.openFaults.map((event) => ({ ...event, endMs: state.lastToMs })));
      state.openFaults = [];
    }
    if (history.reports.length > 0) this.compactAfterMs = COMPACT_AFTER_MS;
    this.uncompactedReports += history.reports.length;
    if (this.uncompactedReports >= COMPACT_BATCH_REPORTS)
      [history.compactAtMs, this.uncompactedReports] = [now.nowMs, 0];
    return { history, refusals: [...refusals].slice(0, 5) };
  }

  /** The view to write, if the live report or the last one taken in is newer than the stored view. */
  takeView(live: LiveReport | undefined, now: CountingRules): ViewUpdate | undefined {
    const { latest } = this;
    this.latest = undefined;
    const fromLive = live && this.liveView(live, Math.max(this.viewMs, latest?.report.toMs ?? 0), now);
    if (fromLive) {
      [this.viewMs, this.viewFactsBehind] = [fromLive.report.toMs, true];
      return fromLive;
    }
    if (!latest || latest.report.toMs <= this.viewMs) return undefined;
    const facts = this.viewFactsBehind ? this.facts.toFacts() : undefined;
    [this.viewMs, this.viewFactsBehind] = [latest.report.toMs, false];
    return viewOf(latest, this.facts.scheduling, facts);
  }

  /** A bad live report is dropped in silence: it is refused and counted when its turn comes. */
  private liveView(live: LiveReport, newerThanMs: number, now: CountingRules): ViewUpdate | undefined {
    try {
      const report = decodeReport(live.report, live.clockOffsetMs);
      const { sample, fromMs, toMs } = report;
      if (report.facts) validateFacts(report.facts);
      validateSample(sample);
      checkTimes(report, now.nowMs, now.nowMs - now.lateHorizonMs);
      if (toMs <= newerThanMs) return undefined;
      const facts = new KnownFacts(report.facts);
      const account = accountNode(this.node, sample, facts, toMs, policyAt(now.policies, toMs));
      const stored = packStoredReport(fromMs, toMs, live.report);
      return viewOf({ report: stored, sample, account }, facts.scheduling, facts.toFacts());
    } catch {
      return undefined;
    }
  }

  /** Decodes and checks a report. Its facts are kept even if it is refused, since later reports rely on them. */
  private admit(bytes: Uint8Array, clockOffsetMs: number, now: CountingRules): Report & { sample: Sample } {
    const report = decodeReport(bytes, clockOffsetMs);
    if (report.facts) validateFacts(report.facts);
    if (report.sample && this.facts.apply(report.facts, report.sample)) this.viewFactsBehind = true;
    try {
      validateSample(report.sample);
      checkTimes(report, now.nowMs, Math.max(now.nowMs - now.lateHorizonMs, this.position.slotFloorMs + MINUTE_MS));
    } catch (error) {
      this.storedFactsBehind = true;
      throw error;
    }
    return report as Report & { sample: Sample };
  }

  private count(
    report: Report & { sample: Sample },
    bytes: Uint8Array,
    identity: { epoch: string; sequence: number },
    history: History,
    now: CountingRules,
  ): void {
    const { pool, node, state } = this;
    const { sample, toMs } = report;
    const fromMs = Math.max(report.fromMs, state.lastToMs);
    const origin = { pool, node, toMs, epoch: identity.epoch, sequence: identity.sequence };
    if (state.missingReports > 0 || (state.lastToMs > 0 && fromMs > state.lastToMs)) {
      history.events.push(gapEvent(origin, state.lastToMs || fromMs, fromMs, state.missingReports));
    }
    state.missingReports = 0;
    state.lastToMs = toMs;

    if (this.storedFactsBehind) {
      report.facts = this.facts.toFacts();
      bytes = encode(Report, report);
      this.storedFactsBehind = false;
    }
    const stored = packStoredReport(fromMs, toMs, bytes);
    history.reports.push(stored);
    for (const allocation of report.facts?.allocations ?? []) {
      if (this.facts.allocations.has(allocation.id))
        history.indexEntries.push(...runningIndexEntries(allocation, node));
    }

    const account = accountNode(node, sample, this.facts, toMs, policyAt(now.policies, toMs));
    const slots = slotsOf(fromMs, toMs);
    if (slots.length > 0) {
      for (const [name, sums] of slotSums(account, toMs > now.maintenanceSinceMs)) {
        for (const slotMs of slots) history.slots.add(slotMs, name, sums);
      }
    }
    if (sample.faults.length > 0 || state.openFaults.length > 0) {
      const before = this.latest?.account;
      const holdings = (): DeviceHolding[] => [
        ...(before ? holdingsOf(before) : this.holdings),
        ...holdingsOf(account),
      ];
      const { open, changed } = trackFaults(state.openFaults, sample, holdings, origin);
      state.openFaults = open;
      history.events.push(...changed);
    }
    this.latest = { report: stored, sample, account };
  }
}

function viewOf(
  { report, sample, account }: Latest,
  scheduling: SchedulingFacts | undefined,
  facts: Facts | undefined,
): ViewUpdate {
  const summary = summarize(account, sample, scheduling, report.toMs);
  return { report, facts, summary, cells: account.devices.map(reportedCell) };
}

function decodeReport(bytes: Uint8Array, clockOffsetMs: number): Report {
  let report: Report;
  try {
    report = decode(Report, bytes);
  } catch (error) {
    throw invalid(`it cannot be decoded (${messageOf(error)})`);
  }
  report.fromMs += clockOffsetMs;
  report.toMs += clockOffsetMs;
  return report;
}

function checkTimes({ fromMs, toMs }: Report, nowMs: number, oldestMs: number): void {
  if (toMs > nowMs + LIMITS.reportAheadMs) {
    throw invalid(`its time is more than ${formatDuration(LIMITS.reportAheadMs)} ahead of the aggregator's clock`);
  }
  if (fromMs < oldestMs) throw invalid('it is older than the late horizon (--late-horizon)');
  if (toMs <= fromMs || toMs - fromMs > LIMITS.reportSpanMs) {
    throw invalid(`its span must be longer than 0 and at most ${formatDuration(LIMITS.reportSpanMs)}`);
  }
}
