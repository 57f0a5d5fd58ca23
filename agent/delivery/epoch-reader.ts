import { Report } from '../../proto/generated/poolstat/v1/report.js';
import { encode } from '../../proto/rpc.js';
import type { Epoch } from './epoch.js';
import { decodeRecords, type SpoolRecord } from './records.js';
import type { ReportReader, ReportRun } from './report-log.js';
import { sendable } from './report-size.js';
import type { Segment } from './segment.js';
import { withAllFacts } from './whole-facts.js';

/** Reads an epoch in order from any sequence, skipping what is damaged or was dropped. */
export class EpochReader implements ReportReader {
  private segment: Segment | undefined;
  private offset = 0;
  private queue: SpoolRecord[] = [];
  private started = false;

  constructor(
    private readonly epochs: readonly Epoch[],
    private readonly epoch: Epoch,
    private position: number,
  ) {}

  next(maxBytes: number): ReportRun | undefined {
    const { lastSequence } = this.epoch.header;
    if (this.position >= lastSequence) return undefined;
    this.fill();
    const head = this.queue.shift();
    const first = head && sendable(this.withFactsIfNeeded(head));
    this.started = first !== undefined;
    this.position = head?.sequence ?? lastSequence;
    // What cannot be sent is declared lost, so that it holds up nothing behind it.
    if (!first) return { firstSequence: this.position + 1, reports: [] };

    const run = { firstSequence: this.position, reports: [first] };
    let bytes = first.length;
    for (const { sequence, payload } of this.queue) {
      bytes += payload.length;
      if (sequence !== this.position + 1 || bytes > maxBytes) break;
      run.reports.push(payload);
      this.position = sequence;
    }
    this.queue.splice(0, run.reports.length - 1);
    return run;
  }

  private withFactsIfNeeded({ sequence, payload }: SpoolRecord): Uint8Array {
    if (this.started && sequence === this.position + 1) return payload;
    const whole = withAllFacts(this.epochs, this.epoch, this.segment!, sequence);
    return whole ? encode(Report, whole) : payload;
  }

  private fill(): void {
    const { segments, id } = this.epoch;
    while (this.queue.length === 0) {
      const current = this.segment;
      if (!current || this.offset >= current.bytes) {
        const following = current
          ? segments.find(({ firstSequence }) => firstSequence > current.firstSequence)
          : (segments.findLast(({ firstSequence }) => firstSequence <= this.position + 1) ?? segments[0]);
        if (!following) return;
        [this.segment, this.offset] = [following, 0];
        continue;
      }
      this.queue = decodeRecords(id, current.read(this.offset)).filter(({ sequence }) => sequence > this.position);
      this.offset = current.bytes;
    }
  }
}
