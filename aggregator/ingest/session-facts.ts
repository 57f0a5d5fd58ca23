import type { Facts, Sample } from '../../proto/generated/poolstat/v1/report.js';
import { KnownFacts } from '../../proto/known-facts.js';

/** The store holds a node's facts twice: as changes along its stored reports, and whole in its view. */
type Copy = 'reports' | 'view';

/** A stream's facts, and which of the store's copies of them need writing in full. */
export class SessionFacts {
  readonly known = new KnownFacts();
  private readonly copies: Record<Copy, 'current' | 'stale'> = { reports: 'current', view: 'stale' };

  apply(changes: Facts | undefined, sample: Sample | undefined): void {
    if (this.known.apply(changes, sample)) this.markStale('view');
  }

  markStale(copy: Copy): void {
    this.copies[copy] = 'stale';
  }

  /** All the facts, if the copy needs them. It is then taken to have them. */
  refresh(copy: Copy): Facts | undefined {
    if (this.copies[copy] === 'current') return undefined;
    this.copies[copy] = 'current';
    return this.known.toFacts();
  }
}
