import { randomBytes } from 'node:crypto';
import type { SpooledEpoch } from '../../proto/generated/poolstat/v1/ingest.js';
import { type Facts, Report } from '../../proto/generated/poolstat/v1/report.js';
import { encode } from '../../proto/rpc.js';
import { changedFacts } from './changed-facts.js';
import type { ReportLog, ReportReader } from './report-log.js';

/** Gives the report of a sequence, from 1, with all its facts. Unchanged facts must keep their identity. */
export type ReportAt = (sequence: number) => Report;

/** One epoch of made-up reports, produced as they are sent. Their times are taken as they are. */
export class GeneratedLog implements ReportLog {
  constructor(
    private readonly pool: string,
    private readonly reportAt: ReportAt,
    /** Raise it, then wake the sender. */
    public lastSequence: number,
    private readonly epoch: string = randomBytes(8).toString('hex'),
  ) {}

  epochs(): SpooledEpoch[] {
    return [{ id: this.epoch, pool: this.pool, lastSequence: this.lastSequence }];
  }

  reader(_epoch: string, afterSequence: number): ReportReader {
    let position = afterSequence;
    let previous: Facts | undefined;
    return {
      next: (maxBytes) => {
        if (position >= this.lastSequence) return undefined;
        const run = { firstSequence: position + 1, reports: [] as Uint8Array[] };
        for (let bytes = 0; position < this.lastSequence && (bytes === 0 || bytes < maxBytes);) {
          const report = this.reportAt(++position);
          const facts = report.facts && changedFacts(report.facts, previous, previous);
          previous = report.facts;
          run.reports.push(encode(Report, { ...report, facts }));
          bytes += run.reports.at(-1)!.length;
        }
        return run;
      },
    };
  }

  newest(): Uint8Array | undefined {
    return this.lastSequence > 0 ? encode(Report, this.reportAt(this.lastSequence)) : undefined;
  }

  clockOffsetMs(): number {
    return 0;
  }

  anchoredMs(): undefined {}

  wallMs(): undefined {}

  anchor(): void {}

  acknowledge(): void {}
}
