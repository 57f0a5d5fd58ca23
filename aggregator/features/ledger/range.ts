import { invalid, messageOf } from '../../../common/errors.js';
import { formatTime, midnightsBetween, namedZone, type Zone } from '../../../common/formats/time-zone.js';
import { DAY_MS, floorTo, formatDuration, MINUTE_MS } from '../../../common/units.js';
import type { Context } from '../../core/context.js';
import { type Range, rangeOf } from '../../core/scope.js';
import { DayParts, type Span } from '../../model/ledger/day-parts.js';
import { LEDGER_STEP_MS } from '../../model/ledger/ledger-sums.js';
import { cutoffsOf } from '../../retention/cutoffs.js';

export interface LedgerRange extends Range {
  /** It reached the present when it was asked for, although the clock has gone on since. */
  reachesNow?: boolean;
}

export function ledgerRangeOf(request: Partial<Range>, nowMs: number, defaultSpanMs: number): LedgerRange {
  const range = rangeOf(request, nowMs, defaultSpanMs);
  return { ...range, reachesNow: range.untilMs >= nowMs };
}

/**
 * Rounds a range down to the ledger's steps, or to a midnight where those have expired, so that adjoining ranges add up.
 * A range that reaches the present has no end, so that it takes in the step that is filling.
 */
export async function countedRange(context: Context, { sinceMs, untilMs, reachesNow }: LedgerRange): Promise<Span> {
  const parts = DayParts.of((await context.store.billingSite.get()).timeZone);
  const { ledgerFineMs } = cutoffsOf(context);
  const round = (timeMs: number): number =>
    timeMs < ledgerFineMs ? parts.startOf(timeMs) : floorTo(timeMs, LEDGER_STEP_MS);
  return { fromMs: round(sinceMs), toMs: reachesNow || untilMs >= context.now() ? Infinity : round(untilMs) };
}

function hasMovedEnd(context: Context, asked: Range, counted: Range): boolean {
  const { ledgerFineMs } = cutoffsOf(context);
  return (['sinceMs', 'untilMs'] as const).some((end) => asked[end] < ledgerFineMs && asked[end] !== counted[end]);
}

/** In place of `coarseNotes`, for an answer whose days are exact at any age. */
export function movedEndNotes(context: Context, asked: Range, counted: Range): string[] {
  if (!hasMovedEnd(context, asked, counted)) return [];
  const before = dateOf(cutoffsOf(context).ledgerFineMs, namedZone('UTC'));
  return [
    `before ${before} the ledger is kept by day, so the range's ends there are moved back, as they are for usage`,
  ];
}

/** Says so if a range's ends or days are not the ones asked for, because they are too old. */
export async function coarseNotes(
  context: Context,
  asked: Range,
  { sinceMs, untilMs, movedMs }: Range & { movedMs: number[] },
): Promise<string[]> {
  const { ledgerFineMs } = cutoffsOf(context);
  if (movedMs.length === 0 && !hasMovedEnd(context, asked, { sinceMs, untilMs })) return [];
  const { timeZone } = await context.store.billingSite.get();
  const beforeMs = Math.max(ledgerFineMs, (movedMs.at(-1) ?? 0) + DAY_MS);
  const before = `before ${dateOf(beforeMs, namedZone('UTC'))} the ledger is kept by UTC day`;
  return [
    timeZone === 'UTC'
      ? `${before}, so days and ends of the range there are UTC's`
      : `${before}, and by day in ${timeZone} since that has been the billing zone; other days and ends of the range are moved back to those`,
  ];
}

/** Says so if a range in the past ends before it was asked to, or holds no step of the ledger at all. */
export function stepNotes(asked: LedgerRange, counted: Range): string[] {
  const shortMs = asked.untilMs - counted.untilMs;
  if (asked.reachesNow || shortMs >= LEDGER_STEP_MS || asked.sinceMs === asked.untilMs) return [];
  const steps = 'the ledger counts whole quarters of an hour';
  if (counted.sinceMs === counted.untilMs) return [`${steps}, and this range completes none, so nothing is counted`];
  if (shortMs < MINUTE_MS) return [];
  return [`${steps}, so the last ${formatDuration(floorTo(shortMs, MINUTE_MS))} of this range is not counted`];
}

function dateOf(timeMs: number, zone: Zone): string {
  return formatTime(timeMs, zone).slice(0, 'YYYY-MM-DD'.length);
}

/** The days of a zone, for an answer by day. */
export class Days {
  private readonly zone: Zone;
  private readonly names = new Map<number, string>();
  private last: { span: Span; date: string } | undefined;

  constructor(timeZone: string) {
    try {
      this.zone = namedZone(timeZone || 'UTC');
    } catch (error) {
      throw invalid(`time_zone: ${messageOf(error)}`);
    }
  }

  /** The cuts that part a range into these days, as far as the ledger goes. */
  midnights(context: Context, { sinceMs, untilMs }: Range): number[] {
    const fromMs = Math.max(sinceMs, cutoffsOf(context).ledgerMs) - DAY_MS;
    return midnightsBetween(fromMs, Math.min(untilMs, context.now()) + DAY_MS, this.zone);
  }

  /** A span that could not be cut at the zone's midnight goes under its UTC date. */
  dateOf(span: Span): string {
    // A reader gives one span for many rows in turn.
    if (this.last?.span === span) return this.last.date;
    const first = this.nameOf(span.fromMs);
    const date = first === this.nameOf(span.toMs - 1) ? first : dateOf(span.fromMs, namedZone('UTC'));
    this.last = { span, date };
    return date;
  }

  private nameOf(timeMs: number): string {
    const stepMs = floorTo(timeMs, LEDGER_STEP_MS);
    return this.names.get(stepMs) ?? this.names.set(stepMs, dateOf(stepMs, this.zone)).get(stepMs)!;
  }
}
