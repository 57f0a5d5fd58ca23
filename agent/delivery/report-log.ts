import type { SpooledEpoch } from '../../proto/generated/poolstat/v1/ingest.js';

/** Consecutive encoded reports. With none, it only declares that those before `firstSequence` are lost. */
export interface ReportRun {
  firstSequence: number;
  reports: Uint8Array[];
}

export interface ReportReader {
  /**
   * The next reports, up to `maxBytes` but at least one; undefined when there are none yet.
   * The first report that a reader gives, and the first after a gap, carry all their facts.
   */
  next(maxBytes: number): ReportRun | undefined;
}

/** What a Sender sends from: the spool on a real host. */
export interface ReportLog {
  /** Oldest first. Only the last one grows. */
  epochs(): SpooledEpoch[];
  reader(epoch: string, afterSequence: number): ReportReader;
  /** The last epoch's newest report, with all its facts. */
  newest(): Uint8Array | undefined;
  /** What to add to an epoch's times. Once `anchor` has been called, it changes only when a new epoch opens. */
  clockOffsetMs(epoch: string): number;
  /** The time by the clock that an aggregator last gave this host, if one has since the host booted. */
  anchoredMs(): number | undefined;
  /** The host's own clock, as a witness to the aggregator's. Undefined for made-up reports. */
  wallMs(): number | undefined;
  /** The aggregator's clock read `aggregatorNowMs` at some moment of the last `withinMs`. It may open a new epoch. */
  anchor(aggregatorNowMs: number, withinMs: number): void;
  /** The store holds the epoch up to here. It can go back, when the store has lost writes. */
  acknowledge(epoch: string, sequence: number): void;
}
