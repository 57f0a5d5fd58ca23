import { formatBytes, KIB, MIB } from '../../common/units.js';
import { type AllocationFacts, Report } from '../../proto/generated/poolstat/v1/report.js';
import { encode } from '../../proto/rpc.js';
import { reportIn } from './records.js';

/** An aggregator takes messages of 4 MiB, and a batch has other reports beside its first. */
const MAX_REPORT_BYTES = 3.5 * MIB;
/** For the labels of all of a node's allocations together. */
const LABEL_BUDGET_BYTES = MIB;
/** A label's tags and lengths on the wire. */
const LABEL_OVERHEAD_BYTES = 9;
/** Above any label that the agent keeps. */
const LONGEST_LABEL_BYTES = 8 * KIB;

type Label = [key: string, value: string];

const bytesOf = ([key, value]: Label): number =>
  Buffer.byteLength(key) + Buffer.byteLength(value) + LABEL_OVERHEAD_BYTES;

/** An allocation's facts without the labels above some length, and what the others take. */
interface Shortened {
  facts: AllocationFacts;
  labelBytes: number;
}

/** Kept by length, because facts that have not changed must stay the same object or they would be sent again. */
const shortenedBefore = new WeakMap<AllocationFacts, Map<number, Shortened>>();

function shorten(facts: AllocationFacts, longestBytes: number): Shortened {
  let known = shortenedBefore.get(facts);
  if (!known) shortenedBefore.set(facts, (known = new Map<number, Shortened>()));
  if (!known.has(longestBytes)) {
    const labels = Object.entries(facts.labels);
    const kept = labels.filter((label) => bytesOf(label) <= longestBytes);
    known.set(longestBytes, {
      facts: kept.length === labels.length ? facts : { ...facts, labels: Object.fromEntries(kept) },
      labelBytes: kept.reduce((sum, label) => sum + bytesOf(label), 0),
    });
  }
  return known.get(longestBytes)!;
}

/** The report without its longest labels, if they pass the budget, and with a problem that says so. */
export function withinLabelBudget<Whole extends Report>(
  report: Whole,
  budgetBytes: number = LABEL_BUDGET_BYTES,
): Whole {
  const { facts, sample } = report;
  if (!facts || !sample) return report;
  for (let longestBytes = Infinity; ; longestBytes = Math.min(longestBytes, LONGEST_LABEL_BYTES) / 2) {
    const shortened = facts.allocations.map((allocation) => shorten(allocation, longestBytes));
    if (shortened.reduce((sum, { labelBytes }) => sum + labelBytes, 0) > budgetBytes) continue;
    if (longestBytes === Infinity) return report;
    const leftOut = longestBytes < LABEL_OVERHEAD_BYTES ? 'all labels' : `labels over ${formatBytes(longestBytes)}`;
    const message = `${leftOut} are left out to keep reports small, so group rules cannot match them`;
    return {
      ...report,
      facts: { ...facts, allocations: shortened.map((one) => one.facts) },
      sample: { ...sample, problems: [...sample.problems, { source: 'labels', kind: 'labels-left-out', message }] },
    };
  }
}

/** An encoded report that an aggregator will take, with fewer labels if need be. Undefined if there is none. */
export function sendable(bytes: Uint8Array): Uint8Array | undefined {
  if (bytes.length <= MAX_REPORT_BYTES) return bytes;
  const report = reportIn(bytes);
  if (!report) return undefined;
  for (const budgetBytes of [LABEL_BUDGET_BYTES, 0]) {
    const smaller = encode(Report, withinLabelBudget(report, budgetBytes));
    if (smaller.length <= MAX_REPORT_BYTES) return smaller;
  }
  return undefined;
}
