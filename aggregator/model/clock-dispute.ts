import { SECOND_MS } from '../../common/units.js';

/** Two hosts' clocks that are this close agree. */
export const AGREE_MS = 10 * SECOND_MS;

/** The host's clock is not where the time should be. Every offset here is a clock's time less our monotonic clock. */
export class Dispute {
  private readonly agentOffsetsMs = new Map<string, number>();

  constructor(
    readonly hostOffsetMs: number,
    readonly sinceMonotonicMs: number,
  ) {}

  hear(node: string, offsetMs: number): void {
    this.agentOffsetsMs.set(node, offsetMs);
  }

  /** Whose time most agents' clocks agree with. A tie goes against a step back, which would cost reports. */
  verdict(keptOffsetMs: number): 'kept' | 'host' | 'undecided' {
    const votes = { kept: 0, host: 0 };
    for (const offsetMs of this.agentOffsetsMs.values()) {
      const fromKeptMs = Math.abs(offsetMs - keptOffsetMs);
      const fromHostMs = Math.abs(offsetMs - this.hostOffsetMs);
      if (Math.min(fromKeptMs, fromHostMs) <= AGREE_MS) votes[fromKeptMs < fromHostMs ? 'kept' : 'host']++;
    }
    if (votes.kept !== votes.host) return votes.kept > votes.host ? 'kept' : 'host';
    return votes.kept > 0 && this.hostOffsetMs < keptOffsetMs ? 'kept' : 'undecided';
  }

  /** The offset that at least half of the agents' clocks share, if it is not before the earliest possible. */
  sharedOffsetMs(earliestOffsetMs: number): number | undefined {
    const all = [...this.agentOffsetsMs.values()];
    const possible = all.filter((offsetMs) => offsetMs >= earliestOffsetMs - AGREE_MS).sort((a, b) => a - b);
    const medianMs = possible[possible.length >> 1];
    if (medianMs === undefined) return undefined;
    const agreeing = possible.filter((offsetMs) => Math.abs(offsetMs - medianMs) <= AGREE_MS);
    return 2 * agreeing.length >= all.length ? medianMs : undefined;
  }
}
