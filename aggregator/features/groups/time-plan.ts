import { MINUTE_MS } from '../../../common/units.js';
import type { GpuWindow } from '../../../proto/generated/poolstat/v1/groups.js';
import { momentOf, wallClockAt } from '../../model/wall-clock.js';
import { parseCron, type Schedule } from './cron.js';
import type { PlanRule } from './definition.js';

/** Rules that cover each other's gaps never change anything, so the search for a change must give up. */
const MAX_STEPS_WITHOUT_CHANGE = 200;
export const MAX_WINDOWS = 500;

export interface PlanState {
  inWindow: boolean;
  nextChangeMs: number | undefined;
}

/** The windows of a GPU time plan. One is open while some rule's latest start is later than its latest end. */
export class TimePlan {
  private readonly rules: { start: Schedule; end: Schedule }[];
  private known: { fromMs: number; state: PlanState } | undefined;

  constructor(
    rules: PlanRule[],
    readonly timeZone: string,
  ) {
    this.rules = rules.map((rule) => ({
      start: parseCron(rule.StartCronExpression),
      end: parseCron(rule.EndCronExpression),
    }));
  }

  stateAt(atMs: number): PlanState {
    const { known } = this;
    if (known && atMs >= known.fromMs && atMs < (known.state.nextChangeMs ?? known.fromMs + MINUTE_MS))
      return known.state;
    this.known = { fromMs: atMs, state: this.search(atMs) };
    return this.known.state;
  }

  windows(sinceMs: number, untilMs: number): GpuWindow[] {
    const windows: GpuWindow[] = [];
    for (let atMs = sinceMs; atMs < untilMs && windows.length < MAX_WINDOWS;) {
      const { inWindow, nextChangeMs = Infinity } = this.search(atMs);
      if (inWindow) windows.push({ startMs: atMs, endMs: Math.min(nextChangeMs, untilMs) });
      atMs = nextChangeMs;
    }
    return windows;
  }

  private search(atMs: number): PlanState {
    let wallMs = wallClockAt(this.timeZone, atMs);
    let open = this.openAt(wallMs);
    const inWindow = open.length > 0;
    for (let step = 0; step < MAX_STEPS_WITHOUT_CHANGE; step++) {
      const nextMs = inWindow
        ? Math.max(...open.map(({ end }) => end.after(wallMs) ?? Infinity))
        : Math.min(...this.rules.map(({ start }) => start.after(wallMs) ?? Infinity));
      if (nextMs === Infinity) break;
      const changeMs = momentOf(this.timeZone, nextMs);
      wallMs = wallClockAt(this.timeZone, changeMs);
      open = this.openAt(wallMs);
      if (open.length > 0 !== inWindow) return { inWindow, nextChangeMs: changeMs };
    }
    return { inWindow, nextChangeMs: undefined };
  }

  private openAt(wallMs: number): typeof this.rules {
    const latest = (schedule: Schedule): number => schedule.atOrBefore(wallMs) ?? -Infinity;
    return this.rules.filter(({ start, end }) => latest(start) > latest(end));
  }
}
