import { DAY_MS, floorTo, HOUR_MS } from '../../../common/units.js';
import type { Span } from '../../model/ledger/day-parts.js';
import { stepsOf } from '../../model/ledger/ledger-sums.js';
import { addRow, subtracted, type Tally } from '../../model/tally.js';
import { readTallyRows, type RowNames, type TallyRow } from '../../model/tally-rows.js';
import type { LedgerRead } from '../../store/compacted.js';
import { stampOf, unpackMark, withoutZone } from '../../store/ledger-marks.js';
import { timeOfTally } from '../../store/tallies.js';

/** The ledger's rows for a span inside one UTC day. */
export interface DayPart extends Span {
  rows: Iterable<TallyRow>;
}

/** Which stored sums give one shard's ledger in parts that end at given times, and how. */
export class DayPlan {
  private readonly cutsByDay = new Map<number, number[]>();
  /** The days that are read step by step, because their marks are missing or out of date. */
  private readonly unmarked = new Set<number>();
  /** What was read, by its time. */
  private days = new Map<number, Buffer>();
  private steps = new Map<number, Buffer>();
  private marks = new Map<number, Buffer>();

  /** `range` is whole UTC days. `cutsMs` are in order, on steps of the ledger. Before `fineFromMs`, steps have expired. */
  constructor(
    private readonly range: Span,
    cutsMs: number[],
    private readonly fineFromMs: number,
    todayMs: number,
    private readonly names: RowNames,
  ) {
    for (const cutMs of cutsMs.filter((atMs) => atMs % DAY_MS !== 0)) {
      const dayMs = floorTo(cutMs, DAY_MS);
      this.cutsByDay.set(dayMs, [...(this.cutsByDay.get(dayMs) ?? []), cutMs]);
      if (dayMs >= todayMs) this.unmarked.add(dayMs);
    }
  }

  reads(): LedgerRead[] {
    const { range, fineFromMs } = this;
    const reads: LedgerRead[] = [{ key: 'ledger-daily', ...range }];
    if (this.cutsByDay.size === 0) return reads;
    const old = { fromMs: range.fromMs, toMs: Math.min(range.toMs, fineFromMs) };
    reads.push({ key: 'ledger-marked', ...range }, { key: 'ledger-midnights', ...old }, { key: 'ledger-fine', ...old });
    for (const [dayMs, cutsMs] of this.cutsByDay) {
      if (dayMs < fineFromMs) continue;
      if (this.unmarked.has(dayMs)) {
        const day = { fromMs: dayMs, toMs: dayMs + DAY_MS };
        reads.push({ key: 'ledger-fine', ...day }, { key: 'ledger-midnights', ...day });
        continue;
      }
      for (const [hourMs, lastCutMs] of new Map(cutsMs.map((cutMs) => [floorTo(cutMs, HOUR_MS), cutMs]))) {
        reads.push({ key: 'ledger-hours', fromMs: hourMs, toMs: hourMs + 1 });
        if (lastCutMs > hourMs) reads.push({ key: 'ledger-fine', fromMs: hourMs, toMs: lastCutMs });
      }
    }
    return reads;
  }

  /** Takes in the answers to `reads`. False if some marks cannot be used, so that the new `reads` must be made. */
  take(members: Buffer[][]): boolean {
    const reads = this.reads();
    const of = (...keys: LedgerRead['key'][]): Buffer[] =>
      members.filter((_, at) => keys.includes(reads[at]!.key)).flat();
    const byTime = (some: Buffer[]): Map<number, Buffer> =>
      new Map(some.map((member) => [timeOfTally(member), member]));
    this.days = byTime(of('ledger-daily'));
    this.steps = byTime(of('ledger-fine'));
    this.marks = byTime(of('ledger-hours', 'ledger-midnights'));
    const stamps = new Set(of('ledger-marked').map(withoutZone));
    const stale = [...this.days].filter(
      ([dayMs, daily]) => this.usesHours(dayMs) && !stamps.has(stampOf(dayMs, daily)),
    );
    for (const [dayMs] of stale) this.unmarked.add(dayMs);
    return stale.length === 0;
  }

  /** Oldest first. A part crosses a cut only where the ledger no longer has the detail. */
  *parts(): Generator<DayPart> {
    const daysWithSteps = new Set([...this.steps.keys()].map((stepMs) => floorTo(stepMs, DAY_MS)));
    for (const [dayMs, daily] of this.days) {
      const cutsMs = this.cutsByDay.get(dayMs) ?? [];
      if (daysWithSteps.has(dayMs) && !this.usesHours(dayMs)) {
        yield* this.stepsIn(dayMs, dayMs + DAY_MS);
        continue;
      }
      let before = { timeMs: dayMs, sums: new Map() as Tally };
      for (const timeMs of cutsMs.filter((cutMs) => this.usesHours(dayMs) || this.marks.has(cutMs))) {
        const sums = this.sumsBefore(timeMs);
        yield { fromMs: before.timeMs, toMs: timeMs, rows: difference(sums, before.sums) };
        before = { timeMs, sums };
      }
      const rows = difference(readTallyRows(daily, this.names), before.sums);
      yield { fromMs: before.timeMs, toMs: dayMs + DAY_MS, rows };
    }
  }

  private usesHours(dayMs: number): boolean {
    return this.cutsByDay.has(dayMs) && dayMs >= this.fineFromMs && !this.unmarked.has(dayMs);
  }

  private *stepsIn(fromMs: number, toMs: number): Generator<DayPart> {
    for (const span of stepsOf({ fromMs, toMs })) {
      const step = this.steps.get(span.fromMs);
      if (step) yield { ...span, rows: readTallyRows(step, this.names) };
    }
  }

  /** A day's total up to a time: its mark, or its hour's and the steps since. An hour with nothing before it has none. */
  private sumsBefore(timeMs: number): Tally {
    const markMs = this.marks.has(timeMs) ? timeMs : floorTo(timeMs, HOUR_MS);
    const mark = this.marks.get(markMs);
    const sums: Tally = new Map();
    for (const [name, marked] of mark ? unpackMark(mark, this.names) : []) sums.set(name, marked);
    for (const { rows } of this.stepsIn(markMs, timeMs)) for (const [name, added] of rows) addRow(sums, name, added);
    return sums;
  }
}

/** The rows that have grown. */
function difference(later: DayPart['rows'], earlier: Tally): DayPart['rows'] {
  if (earlier.size === 0) return later;
  const grown: TallyRow[] = [];
  for (const row of later) {
    const [name, sums] = row;
    const before = earlier.get(name);
    if (!before) grown.push(row);
    else if (sums.some((sum, at) => sum !== (before[at] ?? 0))) grown.push([name, subtracted(sums, before)]);
  }
  return grown;
}
