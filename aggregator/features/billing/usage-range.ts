import { DAY_MS, floorTo } from '../../../common/units.js';
import type { Range } from '../../core/scope.js';
import { LEDGER_STEP_MS } from '../../model/ledger/ledger-sums.js';
import type { LedgerRange } from '../../store/compacted.js';

export interface UsagePlan extends Range {
  reads: LedgerRange[];
}

/**
 * Rounds a range down to the ledger's steps, and says which stored steps cover it once. Whole UTC days come from the
 * daily ledger, which is far less to read, unless `needsFine`. Before `fineFromMs` there are only days.
 * A range that reaches the present has no end, so that it takes in the step that is filling.
 */
export function planUsage(range: Range, nowMs: number, fineFromMs: number, needsFine: boolean): UsagePlan {
  const round = (timeMs: number): number => floorTo(timeMs, timeMs < fineFromMs ? DAY_MS : LEDGER_STEP_MS);
  const sinceMs = round(range.sinceMs);
  const untilMs = range.untilMs >= nowMs ? Infinity : round(range.untilMs);
  const daysFromMs = Math.min(untilMs, Math.ceil(sinceMs / DAY_MS) * DAY_MS);
  const daysToMs = Math.max(daysFromMs, Math.min(floorTo(untilMs, DAY_MS), needsFine ? fineFromMs : Infinity));
  const reads: LedgerRange[] = [
    { key: 'ledger-fine', fromMs: sinceMs, toMs: daysFromMs },
    { key: 'ledger-daily', fromMs: daysFromMs, toMs: daysToMs },
    { key: 'ledger-fine', fromMs: daysToMs, toMs: untilMs },
  ];
  return { sinceMs, untilMs, reads: reads.filter(({ fromMs, toMs }) => fromMs < toMs) };
}
