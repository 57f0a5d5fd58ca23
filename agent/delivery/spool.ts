import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { writeFileAtomically } from '../../common/data-dir.js';
import { messageOf, PoolstatError } from '../../common/errors.js';
import type { HostClock } from '../../common/host-clock.js';
import type { Logger } from '../../common/log.js';
import { HOUR_MS, MIB } from '../../common/units.js';
import type { SpooledEpoch } from '../../proto/generated/poolstat/v1/ingest.js';
import { type Facts, Report, type Sample } from '../../proto/generated/poolstat/v1/report.js';
import { encode } from '../../proto/rpc.js';
import { anchorEpochs, guessBaseMs, offsetsMs, provenErrorMs } from './anchoring.js';
import { changedFacts } from './changed-facts.js';
import { Epoch } from './epoch.js';
import { EpochReader } from './epoch-reader.js';
import { encodeRecord } from './records.js';
import type { ReportLog, ReportReader } from './report-log.js';
import { sendable, withinLabelBudget } from './report-size.js';
import { FileSegment, MemorySegment, removeQuietly, type Segment } from './segment.js';

const FORMAT_VERSION = 1;
const SEGMENT_BYTES = 2 * MIB;
const SEGMENT_REPORTS = 360;
/** A segment's first reports carry all facts. If those alone filled it, every report would. */
const LEAST_SEGMENT_REPORTS = 30;
/** The disk is tried again after this many reports in memory. */
const MEMORY_SEGMENT_REPORTS = 12;
const MEMORY_CAP_BYTES = 16 * MIB;
/** An aggregator takes nothing older, so acknowledged reports are of no use after this. */
const KEEP_ACKNOWLEDGED_MS = 96 * HOUR_MS;
/** The monotonic clock stands still while a VM is paused. An error beyond this opens a new epoch. */
const MAX_DRIFT_MS = 5000;

export interface SpoolOptions {
  folder: string;
  pool: string;
  maxBytes: number;
  clock: HostClock;
  log: Logger;
}

/** The append-only log of reports on disk. Each opening starts a new epoch. */
export class Spool implements ReportLog {
  /** Why the disk cannot be written, while it cannot. */
  diskFailure: string | undefined;
  private readonly all: Epoch[];
  private latest: Report | undefined;
  /** The facts of the current segment's last two reports, the latest first. */
  private recentFacts: Facts[] = [];

  constructor(private readonly options: SpoolOptions) {
    this.checkFormat();
    this.all = this.loadEpochs();
    this.openEpoch(guessBaseMs(options.clock, this.all.at(-1)));
  }

  get bytes(): number {
    return this.bytesWhere(() => true);
  }

  /** The aggregator's clock less the monotonic one, as far as we know it. */
  get anchorMs(): number {
    return this.current.anchorMs;
  }

  /** The host's clock less the aggregator's. */
  get clockSkewMs(): number | undefined {
    const { clock } = this.options;
    return this.current.header.offsetMs === undefined
      ? undefined
      : clock.wallMs() - clock.monotonicMs() - this.anchorMs;
  }

  /** Adds a report. Its span is given on the monotonic clock, and `facts` is all of them. */
  append(fromMonotonicMs: number, toMonotonicMs: number, sample: Sample, facts: Facts): void {
    const { header, segments } = this.current;
    const [fromMs, toMs] = [fromMonotonicMs + header.baseMs, toMonotonicMs + header.baseMs];
    const report = withinLabelBudget({ fromMs, toMs, sample, facts });
    const sequence = header.lastSequence + 1;
    const open = segments.at(-1);
    try {
      const fresh = !open || this.isFull(open, sequence);
      this.write(fresh ? this.startFileSegment(sequence, report.fromMs) : open, sequence, report);
    } catch (error) {
      this.noteDiskFailure(messageOf(error));
      this.write(new MemorySegment(sequence, report.fromMs), sequence, report);
    }
    header.lastSequence = sequence;
    header.lastToMs = report.toMs;
    this.latest = report;
    this.trim();
  }

  close(): void {
    this.current.segments.at(-1)?.close();
  }

  epochs(): SpooledEpoch[] {
    return this.all.map(({ id, header }) => ({ id, pool: header.pool, lastSequence: header.lastSequence }));
  }

  reader(id: string, afterSequence: number): ReportReader {
    const epoch = this.find(id);
    return epoch ? new EpochReader(this.all, epoch, afterSequence) : { next: () => undefined };
  }

  newest(): Uint8Array | undefined {
    return this.latest && sendable(encode(Report, this.latest));
  }

  clockOffsetMs(id: string): number {
    const epoch = this.find(id);
    return (epoch && offsetsMs(this.all).get(epoch)) ?? 0;
  }

  anchoredMs(): number | undefined {
    const { clock } = this.options;
    const anchored = this.all.findLast(({ header }) => header.offsetMs !== undefined);
    return clock.bootId !== '' && anchored?.header.bootId === clock.bootId
      ? clock.monotonicMs() + anchored.anchorMs
      : undefined;
  }

  wallMs(): number {
    return this.options.clock.wallMs();
  }

  anchor(aggregatorNowMs: number, withinMs: number): void {
    const errorMs = provenErrorMs(this.options.clock.monotonicMs() + this.anchorMs, aggregatorNowMs, withinMs);
    if (this.current.header.offsetMs === undefined) {
      for (const epoch of anchorEpochs(this.all, errorMs)) this.save(epoch);
    } else if (Math.abs(errorMs) > MAX_DRIFT_MS) {
      this.options.log.warn("this host's time differs from the aggregator's; following the aggregator's", { errorMs });
      this.close();
      this.openEpoch(this.anchorMs + errorMs);
      this.current.header.offsetMs = 0;
    }
  }

  acknowledge(id: string, sequence: number): void {
    const epoch = this.find(id);
    if (epoch) epoch.acknowledged = sequence;
  }

  private get current(): Epoch {
    return this.all.at(-1)!;
  }

  private find(id: string): Epoch | undefined {
    return this.all.findLast((epoch) => epoch.id === id);
  }

  private checkFormat(): void {
    const { folder } = this.options;
    const path = join(folder, 'version');
    const version = existsSync(path) ? Number(readFileSync(path, 'utf8')) : NaN;
    if (version > FORMAT_VERSION) {
      throw new PoolstatError(
        'precondition',
        `the spool in ${folder} has format ${version}, and this agent reads up to ${FORMAT_VERSION}; upgrade the agent, or choose another --data-dir`,
      );
    }
    if (version === FORMAT_VERSION) return;
    try {
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      writeFileAtomically(path, `${FORMAT_VERSION}\n`);
    } catch (error) {
      this.noteDiskFailure(messageOf(error));
    }
  }

  private loadEpochs(): Epoch[] {
    const { folder, pool, log } = this.options;
    const epochs: Epoch[] = [];
    for (const name of existsSync(folder) ? readdirSync(folder) : []) {
      try {
        const epoch = Epoch.load(folder, name, pool);
        if (epoch?.header.lastSequence) epochs.push(epoch);
      } catch (error) {
        log.warn('skipping a part of the spool that cannot be read', { name, error: messageOf(error) });
      }
    }
    return epochs.sort((a, b) => a.ordinal - b.ordinal);
  }

  private openEpoch(baseMs: number): void {
    const { folder, pool, clock } = this.options;
    const header = { pool, bootId: clock.bootId, baseMs, lastSequence: 0, lastToMs: clock.monotonicMs() + baseMs };
    this.all.push(new Epoch(folder, (this.all.at(-1)?.ordinal ?? 0) + 1, randomBytes(8).toString('hex'), header));
    this.latest = undefined;
  }

  private isFull(segment: Segment, nextSequence: number): boolean {
    const reports = nextSequence - segment.firstSequence;
    // Several segments must fit under the cap, since it is kept by dropping whole ones.
    if (segment.bytes >= this.options.maxBytes / 4) return true;
    if (segment.bytes >= SEGMENT_BYTES && (reports >= LEAST_SEGMENT_REPORTS || !segment.onDisk)) return true;
    return reports >= (segment.onDisk ? SEGMENT_REPORTS : MEMORY_SEGMENT_REPORTS);
  }

  private startFileSegment(sequence: number, fromMs: number): Segment {
    this.current.save();
    return new FileSegment(this.current.folder, sequence, fromMs);
  }

  private write(segment: Segment, sequence: number, report: Report & { facts: Facts }): void {
    const { segments, id } = this.current;
    const fresh = segment !== segments.at(-1);
    const [previous, beforeThat] = fresh ? [] : this.recentFacts;
    const facts = changedFacts(report.facts, previous, beforeThat);
    try {
      segment.append(encodeRecord(id, sequence, encode(Report, { ...report, facts })));
    } catch (error) {
      if (fresh) segment.remove();
      throw error;
    }
    this.recentFacts = previous ? [report.facts, previous] : [report.facts];
    if (!fresh) return;
    segments.at(-1)?.close();
    segments.push(segment);
    if (segment.onDisk) this.noteDiskFailure(undefined);
  }

  private save(epoch: Epoch): void {
    try {
      if (epoch.header.lastSequence > 0) epoch.save();
    } catch (error) {
      this.noteDiskFailure(messageOf(error));
    }
  }

  private noteDiskFailure(failure: string | undefined): void {
    const { log } = this.options;
    if (failure && !this.diskFailure) log.warn('cannot write the spool; holding reports in memory', { error: failure });
    if (!failure && this.diskFailure) log.info('the spool can be written again');
    this.diskFailure = failure;
  }

  private bytesWhere(test: (segment: Segment) => boolean): number {
    let bytes = 0;
    for (const { segments } of this.all) for (const segment of segments) if (test(segment)) bytes += segment.bytes;
    return bytes;
  }

  /** Drops the oldest segments while the spool is over a cap, and acknowledged ones once they are of no use. */
  private trim(): void {
    let excessBytes = this.bytes - this.options.maxBytes;
    let excessMemoryBytes = this.bytesWhere(({ onDisk }) => !onDisk) - MEMORY_CAP_BYTES;
    const open = this.current.segments.at(-1);
    const { clock } = this.options;
    // By the earlier of the two clocks, as either may be wrong.
    const uselessBeforeMs = Math.min(clock.monotonicMs() + this.anchorMs, clock.wallMs()) - KEEP_ACKNOWLEDGED_MS;
    const offsets = offsetsMs(this.all);
    for (const epoch of [...this.all]) {
      const { segments, header } = epoch;
      for (let at = 0; at < segments.length && segments[at] !== open;) {
        const [segment, next] = [segments[at]!, segments[at + 1]];
        const useless =
          (next ? next.firstSequence - 1 : header.lastSequence) <= epoch.acknowledged &&
          (next?.fromMs ?? header.lastToMs) + offsets.get(epoch)! < uselessBeforeMs;
        if (!useless && excessBytes <= 0 && (segment.onDisk || excessMemoryBytes <= 0)) {
          at++;
          continue;
        }
        if (!next) this.save(epoch);
        segment.remove();
        segments.splice(at, 1);
        excessBytes -= segment.bytes;
        if (!segment.onDisk) excessMemoryBytes -= segment.bytes;
      }
      if (epoch !== this.current && segments.length === 0 && epoch.acknowledged >= header.lastSequence) {
        removeQuietly(epoch.folder);
        this.all.splice(this.all.indexOf(epoch), 1);
      }
    }
  }
}
