import type { Facts, Report } from '../../proto/generated/poolstat/v1/report.js';
import { KnownFacts } from '../../proto/known-facts.js';
import type { Epoch } from './epoch.js';
import { decodeRecords, reportIn } from './records.js';
import type { Segment } from './segment.js';

/** A report of a segment with all its facts, gathered from the segment's start. `epochs` is the whole spool. */
export function withAllFacts(
  epochs: readonly Epoch[],
  epoch: Epoch,
  segment: Segment,
  sequence: number,
): Report | undefined {
  const records = decodeRecords(epoch.id, segment.read(0)).filter((record) => record.sequence <= sequence);
  if (records.at(-1)?.sequence !== sequence) return undefined;
  let damaged = records.length < sequence - segment.firstSequence + 1;
  const known = new KnownFacts();
  let report: Report | undefined;
  for (const { payload } of records) {
    report = reportIn(payload);
    if (report) known.apply(report.facts, report.sample);
    else damaged = true;
  }
  if (!report) return undefined;
  if (!damaged) return { ...report, facts: known.toFacts() };

  // The damage may have taken both copies of a fact. Each segment starts with all of them, so a neighbour has it too.
  const mended = new KnownFacts();
  for (const facts of factsAround(epochs, segment)) mended.apply(facts, undefined);
  // Having no scheduler is a fact too, and the segment's own word counts if it has kept its start.
  if (known.host) mended.scheduling = undefined;
  mended.apply(known.toFacts(), report.sample);
  return { ...report, facts: mended.toFacts() };
}

/** The facts at the start of the next segment, then all those of the previous one: the most trusted come last. */
function factsAround(epochs: readonly Epoch[], segment: Segment): Facts[] {
  const all = epochs.flatMap(({ id, segments }) => segments.map((one) => ({ id, segment: one })));
  const at = all.findIndex((one) => one.segment === segment);
  const factsOf = (place: (typeof all)[number] | undefined, records: number): Facts[] =>
    (place ? decodeRecords(place.id, place.segment.read(0)) : [])
      .slice(0, records)
      .flatMap(({ payload }) => reportIn(payload)?.facts ?? []);
  return [...factsOf(all[at + 1], 1), ...factsOf(all[at - 1], Infinity)];
}
