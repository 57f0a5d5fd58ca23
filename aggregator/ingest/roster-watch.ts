import type { Report, Sample } from '../../proto/generated/poolstat/v1/report.js';
import type { NodeAttribution } from '../model/totals/attribution.js';

/** Notices the reports of one stream that can change which jobs a list holds, and not only their totals. */
export class RosterWatch {
  private last: (string | number | undefined)[] | undefined;

  /** The first report always can, since nothing is known of those before it. */
  changesIn({ facts, sample }: Report & { sample: Sample }, { holders }: NodeAttribution): boolean {
    const roster: typeof this.last = [];
    for (const { facts: known, group, holdings } of holders) roster.push(known.id, group, holdings.length);
    for (const { kind, deviceId, allocationId } of sample.faults) roster.push(kind, deviceId, allocationId);
    const { last } = this;
    const isSame = last?.length === roster.length && roster.every((item, at) => item === last[at]);
    // Keeping the old list lets the new one die young.
    if (!isSame) this.last = roster;
    return !isSame || (facts?.allocations.length ?? 0) > 0;
  }
}
