import type { HostClock } from '../../common/host-clock.js';
import { DAY_MS, floorTo, formatDuration, MINUTE_MS, SECOND_MS } from '../../common/units.js';
import { MAX_AHEAD_MS } from '../../proto/rpc.js';
import { AGREE_MS, Dispute } from './clock-dispute.js';

/** The highest that a shard's slot floor can be and still let in a report sampled just now. */
export function highestFloorMs(nowMs: number): number {
  return floorTo(nowMs, MINUTE_MS) - 3 * MINUTE_MS;
}

/** A smaller step of the host's clock is followed without question, as agents do. */
const STEP_MS = 5 * SECOND_MS;
/** After a step, agents get this long to give their opinion, and the host's clock to come back. */
export const DOUBT_MS = 20 * SECOND_MS;
/** Going back into time that is already counted costs reports, so it waits up to this long. */
export const PATIENCE_MS = 10 * MINUTE_MS;
/** And it is never done by more than this. */
const LONGEST_RECOUNT_MS = DAY_MS;
/** A look at the store that takes longer may find reports that were rightly dated meanwhile. */
const PROPOSAL_LASTS_MS = MAX_AHEAD_MS / 2;
const SHORTEST_SKIP_MS = MINUTE_MS;
const MAX_SKIPS = 200;

/** Time that the clock jumped over, and that no monotonic clock saw pass: a reboot, a pause, or an error. */
export interface Skip {
  fromMs: number;
  toMs: number;
}

/** What one run of an aggregator leaves for the next, as stored. */
export interface ClockRecord {
  nowMs: number;
  bootId: string;
  monotonicMs: number;
  /** When these records began. Nothing is known of skips before it. */
  sinceMs: number;
  skips: Skip[];
  /** Whether any agent's own clock has ever agreed with this one. */
  wasAgreedWith: boolean;
}

/** Stored reports that are dated later than the host's clock. */
export interface TimeAhead {
  untilMs: number;
  /** They were dated by a clock that was ahead, and can be taken out. Otherwise they may be the ones that are right. */
  misdated: boolean;
}

/** The time that should stand, once the store has been asked what it has after it. */
export interface Proposal {
  timeMs: number;
  monotonicMs: number;
  /** It is the host's time, and ours would have to jump to it. */
  isJump: boolean;
}

/**
 * The aggregator's time. It is the host's clock until that jumps. Then it carries on by the monotonic clock, and follows
 * the jump only if it lasts and most agents' clocks do not contradict it.
 */
export class Clock {
  /** Set while the time has gone back to before stored reports that must be kept. New ones cannot count until then. */
  countedUntilMs: number | undefined;
  /** Our time less the monotonic clock. */
  private offsetMs: number;
  /**
   * After a reboot the last stored time is only a lower bound (`at-least`). The host's clock then stands (`presumed`)
   * until an agent, whose monotonic clock ran on, confirms it or gives the time that it should be.
   */
  private certainty: 'known' | 'presumed' | 'at-least' = 'known';
  private resumedFromMs = 0;
  private sinceMs: number;
  private skips: Skip[] = [];
  private wasAgreedWith = false;
  private jumpedMonotonicMs = -Infinity;
  private dispute: Dispute | undefined;

  constructor(private readonly host: HostClock) {
    this.sinceMs = host.wallMs();
    this.offsetMs = this.sinceMs - host.monotonicMs();
  }

  /** Carries on from the last run. A store without a record has only its newest report to go by. */
  resume(record: ClockRecord | undefined, newestReportMs: number | undefined): void {
    const lastMs = record?.nowMs ?? newestReportMs;
    if (lastMs === undefined) return;
    const monotonicMs = this.host.monotonicMs();
    const sameBoot = record && record.bootId !== '' && record.bootId === this.host.bootId;
    const ranOn = sameBoot && record.monotonicMs <= monotonicMs;
    this.offsetMs = lastMs - (ranOn ? record.monotonicMs : monotonicMs);
    this.certainty = ranOn ? 'known' : 'at-least';
    this.resumedFromMs = lastMs;
    this.sinceMs = record?.sinceMs ?? lastMs;
    this.skips = record?.skips ?? [];
    this.wasAgreedWith = record?.wasAgreedWith ?? true;
  }

  /** Undefined while the time is not known well enough to be passed on. */
  toRecord(): ClockRecord | undefined {
    const nowMs = this.nowMs();
    const { sinceMs, skips, wasAgreedWith, host } = this;
    if (this.certainty === 'at-least') return undefined;
    return { nowMs, bootId: host.bootId, monotonicMs: host.monotonicMs(), sinceMs, skips, wasAgreedWith };
  }

  /** Unix milliseconds. Each reading also notices a jump of the host's clock, or its return. */
  nowMs(): number {
    const [monotonicMs, wallMs] = [this.host.monotonicMs(), this.host.wallMs()];
    const stepMs = wallMs - monotonicMs - this.offsetMs;
    if (this.certainty === 'at-least' && stepMs >= -STEP_MS) {
      this.certainty = 'presumed';
      this.moveBy(stepMs);
    } else if (Math.abs(stepMs) > STEP_MS) {
      const hostOffsetMs = wallMs - monotonicMs;
      if (!this.dispute || Math.abs(hostOffsetMs - this.dispute.hostOffsetMs) > STEP_MS) {
        this.dispute = new Dispute(hostOffsetMs, monotonicMs);
      }
      return monotonicMs + this.offsetMs;
    }
    this.dispute = undefined;
    return wallMs;
  }

  /** The time that lies a duration back, not counting skips. Data expires by this, so no jump can erase any. */
  agoMs(durationMs: number): number {
    let timeMs = Math.min(this.nowMs(), this.host.wallMs()) - durationMs;
    for (const { fromMs, toMs } of this.skips.toReversed()) if (toMs > timeMs) timeMs -= toMs - fromMs;
    return timeMs;
  }

  /** Whether the host's clock differs from ours. */
  isDisputed(): boolean {
    return this.disputedForMs() < Infinity;
  }

  /** While it is in doubt, no report is counted and no agent is told the time. */
  isInDoubt(): boolean {
    return this.disputedForMs() < (this.certainty === 'at-least' ? PATIENCE_MS : DOUBT_MS);
  }

  /** How long ago it last followed a jump of the host's clock. */
  sinceJumpMs(): number {
    return this.host.monotonicMs() - this.jumpedMonotonicMs;
  }

  /** Takes note of an agent's own clock. */
  hearWallClock(node: string, wallMs: number): void {
    if (Math.abs(wallMs - this.nowMs()) <= AGREE_MS) this.wasAgreedWith = true;
    this.dispute?.hear(node, wallMs - this.host.monotonicMs());
  }

  /** Takes note of the time that an agent has kept since an aggregator last gave it, and of its own clock. */
  hearKeptTime(keptMs: number, wallMs: number): void {
    const nowMs = this.nowMs();
    if (this.certainty === 'known') return;
    if (this.certainty === 'presumed' && Math.abs(keptMs - nowMs) <= SHORTEST_SKIP_MS) {
      this.certainty = 'known';
    } else if (Math.abs(keptMs - wallMs) <= AGREE_MS && keptMs >= this.resumedFromMs - AGREE_MS) {
      this.certainty = 'known';
      this.moveBy(keptMs - nowMs);
      this.nowMs();
    }
  }

  /** Call it every second. Undefined while agents may still give their opinion of a jump. */
  review(): Proposal | undefined {
    const [nowMs, monotonicMs] = [this.nowMs(), this.host.monotonicMs()];
    const { dispute } = this;
    if (!dispute) {
      this.offsetMs = nowMs - monotonicMs;
      return { timeMs: nowMs, monotonicMs, isJump: false };
    }
    if (monotonicMs - dispute.sinceMonotonicMs < DOUBT_MS) return undefined;
    // No time was kept through a reboot, so the agents' own clocks stand in for it.
    const sharedOffsetMs = this.certainty === 'at-least' ? dispute.sharedOffsetMs(this.offsetMs) : undefined;
    if (sharedOffsetMs !== undefined) {
      this.certainty = 'known';
      this.moveBy(sharedOffsetMs - this.offsetMs);
    }
    const isJump = dispute.verdict(this.offsetMs) !== 'kept';
    return { timeMs: isJump ? this.host.wallMs() : this.nowMs(), monotonicMs, isJump };
  }

  /** Lets a proposal stand, unless it is out of date, or what the store has ahead of it forbids. */
  follow({ timeMs, monotonicMs, isJump }: Proposal, ahead: TimeAhead | undefined): boolean {
    const nowMs = this.nowMs();
    const ageMs = this.host.monotonicMs() - monotonicMs;
    const nextMs = isJump ? this.host.wallMs() : nowMs;
    if (ageMs > PROPOSAL_LASTS_MS || Math.abs(nextMs - ageMs - timeMs) > STEP_MS) return false;
    const countedMs = ahead && !ahead.misdated ? ahead.untilMs - nextMs : 0;
    if (isJump && this.dispute) {
      if (this.disputedForMs() < Math.min(countedMs, PATIENCE_MS) || countedMs > LONGEST_RECOUNT_MS) return false;
      this.certainty = 'known';
      this.moveBy(nextMs - nowMs);
      this.jumpedMonotonicMs = this.host.monotonicMs();
      this.dispute = undefined;
    }
    this.countedUntilMs = countedMs > 0 ? nextMs + countedMs : undefined;
    return true;
  }

  /** False if we saw a time pass, or have run for longer than `withinMs` since jumping over it. */
  mayHaveJumpedOver(timeMs: number, withinMs: number): boolean {
    const nowMs = this.nowMs();
    if (timeMs < this.sinceMs || timeMs >= nowMs - PROPOSAL_LASTS_MS) return true;
    return this.skips.some(({ fromMs, toMs }) => fromMs <= timeMs && timeMs < toMs && nowMs - toMs <= withinMs);
  }

  /** Whether no agent's clock has ever agreed with our time, while most now agree with the host's. */
  wasNeverRight(): boolean {
    return !this.wasAgreedWith && this.isDisputed() && this.dispute?.verdict(this.offsetMs) === 'host';
  }

  /** What is wrong, for a person. */
  concern(): string | undefined {
    const nowMs = this.nowMs();
    if (this.dispute) {
      const stepMs = this.dispute.hostOffsetMs - this.offsetMs;
      const error = `${formatDuration(Math.abs(stepMs))} ${stepMs > 0 ? 'ahead of' : 'behind'}`;
      const meanwhile = this.isInDoubt() ? "reports wait in the agents' spools" : 'reports are dated by the time kept';
      return `the aggregator's clock is ${error} the time that Poolstat has kept, so ${meanwhile}; check NTP on its host`;
    }
    if (this.countedUntilMs === undefined) return undefined;
    const left = formatDuration(Math.max(0, this.countedUntilMs - nowMs));
    return `the aggregator's clock has gone back into time that is already counted, so no report counts for another ${left}`;
  }

  private disputedForMs(): number {
    this.nowMs();
    return this.dispute ? this.host.monotonicMs() - this.dispute.sinceMonotonicMs : Infinity;
  }

  /** A move ahead is a skip. A move back shortens the skips that it goes into. */
  private moveBy(stepMs: number): void {
    const fromMs = this.host.monotonicMs() + this.offsetMs;
    const toMs = fromMs + stepMs;
    this.offsetMs += stepMs;
    this.sinceMs = Math.min(this.sinceMs, toMs);
    const skips = [...this.skips, { fromMs, toMs }]
      .map((skip) => ({ fromMs: skip.fromMs, toMs: Math.min(skip.toMs, toMs) }))
      .filter((skip) => skip.toMs - skip.fromMs >= SHORTEST_SKIP_MS);
    this.skips = skips.slice(-MAX_SKIPS);
  }
}
