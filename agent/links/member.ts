import type { LinkFaultKind } from '../../common/formats/links.js';
import { DAY_MS, HOUR_MS } from '../../common/units.js';
import { ERROR_WINDOW_MS, ifLasting, isWithin, RecentErrors, type Rise } from '../rising-errors.js';
import { type Count, COUNTER_ROLES, type MemberReading, type Speed } from './reading.js';

/** So many returns within a day are flapping, which ends after an hour without one. */
const FLAPPING = { returns: 3, withinMs: DAY_MS, endsAfterMs: HOUR_MS };

/** What is kept of a link that has been up. Its faults follow from this, so they hold while it cannot be read. */
export interface MemberPast {
  best: Speed;
  /** Only its counters have been seen, so that being down says nothing: it may have no cable. */
  isOnlyCounted?: boolean;
  /** An operator has said that it need not do all that the hardware can. */
  isAccepted?: boolean;
  /** The source's words for it; empty if it has none. */
  down?: string;
  /** `expected` is above `best` for a link that has never done all that its hardware says it can. */
  slow?: Speed & { expected: Speed; savesPower: boolean };
  rise?: Rise;
  /** A counter that reached its maximum while errors rose. Nothing shows that they have stopped. */
  saturated?: string;
  /** When it last came back, in Unix milliseconds. */
  returnsMs?: number[];
}

export interface Moment {
  nowMs: number;
  /** Links take a while to come up after a boot. It is asked only of a link that is down or has dropped. */
  isBooting: () => boolean;
  /** How many samples in a row must find a link slow under load. A device's load and its link are not read together. */
  patience: number;
}

export function isSlower(speed: Speed, than: Speed): boolean {
  if (speed.rateGbps !== undefined && than.rateGbps !== undefined) return speed.rateGbps < 0.99 * than.rateGbps;
  return speed.width !== undefined && than.width !== undefined && speed.width < than.width;
}

function faster(best: Speed, { rateGbps, width }: Speed): Speed {
  const isKnown = rateGbps !== undefined || (width !== undefined && best.rateGbps === undefined);
  return isKnown && !isSlower({ rateGbps, width }, best) ? { rateGbps, width } : best;
}

/** Judges one physical link against its own past. One that has never been up has none, and no faults. */
export class Member {
  /** It went down and came back between the last two readings. */
  hasBlinked = false;
  private readonly totals = new Map<string, number>();
  private readonly lastCounts = new Map<string, Count>();
  private countedMs = 0;
  private errors = new RecentErrors();
  private slowSamples = 0;

  constructor(public past?: MemberPast) {}

  take(reading: MemberReading, moment: Moment): void {
    this.hasBlinked = false;
    for (const count of reading.counts ?? []) this.lastCounts.set(count.name, count);
    if (reading.state === 'down') return this.takeDown(reading, moment);
    if (reading.state === 'up') {
      const past = (this.past ??= { best: {} });
      if (past.down !== undefined) this.noteReturns(1, moment.nowMs);
      past.down = past.isOnlyCounted = undefined;
      this.takeSpeed(past, reading, moment.patience);
    } else if (reading.counts?.length) this.past ??= { best: {}, isOnlyCounted: true };
    if (reading.counts?.length) this.takeCounts(reading.counts, moment);
  }

  /** What counters do while nobody looks, as in a reset, says nothing of the link. */
  forgetTotals(): void {
    this.totals.clear();
  }

  /** The counters that it has given before and that `counts` lacks, as they last stood. */
  countsMissingFrom(counts: Count[]): Count[] {
    if (counts.length === this.lastCounts.size) return [];
    return [...this.lastCounts.values()].filter(({ name }) => !counts.some((count) => count.name === name));
  }

  faultKinds(nowMs: number): LinkFaultKind[] {
    const { down, slow, rise, saturated, returnsMs = [] } = this.past ?? {};
    const isFlapping = returnsMs.length >= FLAPPING.returns && isWithin(returnsMs.at(-1)!, nowMs, FLAPPING.endsAfterMs);
    const kinds: LinkFaultKind[] = [];
    if (down !== undefined) kinds.push('link-down');
    if (isFlapping) kinds.push('link-flapping');
    if (slow) kinds.push('link-slow');
    if (ifLasting(rise, nowMs) || saturated !== undefined) kinds.push('link-errors');
    return kinds;
  }

  recentErrors(counts: Count[], nowMs: number): number | undefined {
    const errors = counts.filter(({ role }) => COUNTER_ROLES[role].field === 'errors');
    if (errors.length === 0) return undefined;
    const recent = this.errors.count(nowMs, (name) => errors.some((count) => count.name === name));
    return recent === 0 && errors.some(({ isSaturated }) => isSaturated) ? undefined : recent;
  }

  /** How it is now becomes how it should be. */
  accept(): void {
    const { past } = this;
    this.errors = new RecentErrors();
    if (!past || past.down !== undefined) this.past = undefined;
    else
      this.past = past.slow
        ? { best: {}, isAccepted: true }
        : { best: past.best, isAccepted: past.isAccepted, isOnlyCounted: past.isOnlyCounted };
  }

  private takeDown({ detail = '' }: MemberReading, { isBooting }: Moment): void {
    // Pulling a cable makes errors, which are part of the same fault.
    this.forgetTotals();
    if (this.past?.isOnlyCounted) this.past = undefined;
    if (this.past && this.past.down === undefined && !isBooting()) this.past.down = detail;
  }

  private takeSpeed(past: MemberPast, reading: MemberReading, patience: number): void {
    const { rateGbps, width, capable, isLoaded } = reading;
    if (rateGbps === undefined && width === undefined) return;
    past.best = faster(past.best, reading);
    const expected = capable && !past.isAccepted ? faster(past.best, capable) : past.best;
    const isSlow = isSlower(reading, expected);
    this.slowSamples = isSlow && isLoaded !== false ? this.slowSamples + 1 : 0;
    const savesPower = isLoaded !== undefined;
    if (!isSlow) past.slow = undefined;
    else if (this.slowSamples >= (savesPower ? patience : 1)) past.slow = { rateGbps, width, expected, savesPower };
  }

  private takeCounts(counts: Count[], { nowMs, isBooting }: Moment): void {
    const { past } = this;
    const wasWatched = isWithin(this.countedMs, nowMs, ERROR_WINDOW_MS);
    this.countedMs = nowMs;
    // A counter that fell was reset.
    const growths = counts.map(({ name, total }) => Math.max(0, total - (this.totals.get(name) ?? total)));
    for (const { name, total } of counts) this.totals.set(name, total);
    if (!past) return;
    if (counts.some(({ name, isSaturated }) => name === past.saturated && !isSaturated)) past.saturated = undefined;
    const returns = Math.max(0, ...growths.filter((_, at) => ['down', 'up'].includes(counts[at]!.role)));
    if (returns > 0) {
      // Setting a port up bounces it.
      if (isBooting()) return;
      this.hasBlinked = true;
      return this.noteReturns(returns, nowMs);
    }
    // What gathered in the hours for which a tool hung did not happen in ten minutes.
    if (!wasWatched) return;
    counts.forEach(({ name, role, isSaturated }, at) => {
      const { field, limit } = COUNTER_ROLES[role];
      if (field !== 'errors' && limit === Infinity) return;
      const rise = this.errors.add(name, growths[at]!, limit, nowMs);
      if (!rise || limit === Infinity) return;
      past.rise = rise;
      if (isSaturated) past.saturated = name;
    });
  }

  private noteReturns(count: number, nowMs: number): void {
    const earlier = (this.past!.returnsMs ?? []).filter((thenMs) => isWithin(thenMs, nowMs, FLAPPING.withinMs));
    const latest = Array<number>(Math.min(count, FLAPPING.returns)).fill(nowMs);
    this.past!.returnsMs = [...earlier, ...latest].slice(-FLAPPING.returns);
  }
}
