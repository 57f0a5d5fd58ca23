// When related findings go out as one message. Everything here is pure.
import { severityRank } from '../../../common/formats/events.js';
import { groupBy } from '../../../common/group-by.js';
import { MINUTE_MS, SECOND_MS } from '../../../common/units.js';
import type { Outbox, Tracked } from '../../model/alerts.js';

/** Messages of one kind slow the next for this long. */
const MEMORY_MS = 10 * MINUTE_MS;
const MOST_DOUBLINGS = 2;
/** How long changes that keep coming can hold back a first message, and a later one, beyond the wait. */
const FIRST_HOLD_MS = 80 * SECOND_MS;
const LATER_HOLD_MS = 5 * MINUTE_MS;

const REFUSED_PAUSE_MS = 5 * MINUTE_MS;
const MOST_REFUSALS = 3;

const changedMs = ({ endedMs, seenMs }: Tracked): number => endedMs ?? seenMs;
const lately = (timesMs: number[], nowMs: number): number[] =>
  timesMs.filter((timeMs) => timeMs <= nowMs && nowMs - timeMs < MEMORY_MS);

export function worstRankOf(some: Tracked[]): number {
  return some.reduce((worst, { finding }) => Math.max(worst, severityRank(finding.severity)), -1);
}

/** Findings are related when they are of one kind, whatever their racks and pools. The worst kind comes first. */
export function byKind({ tracked }: Outbox): Tracked[][] {
  const kinds = groupBy(tracked.values(), ({ finding }) => finding.kind);
  return [...kinds.values()].sort((a, b) => worstRankOf(b) - worstRankOf(a));
}

/** Whether some changes of one kind have stopped coming for long enough, or have been held back for too long. */
export function isSettled(outbox: Outbox, changes: Tracked[], waitMs: number, nowMs: number): boolean {
  if (changes.length === 0) return false;
  const earlier = lately(outbox.sentMs[changes[0]!.finding.kind] ?? [], nowMs).length;
  const quietMs = waitMs * 2 ** Math.min(earlier, MOST_DOUBLINGS);
  const holdMs = quietMs + (earlier === 0 ? FIRST_HOLD_MS : LATER_HOLD_MS);
  const agesMs = changes.map((change) => nowMs - changedMs(change));
  return agesMs.every((ageMs) => ageMs >= quietMs) || agesMs.some((ageMs) => ageMs >= holdMs);
}

export function noteSent(outbox: Outbox, kind: string, nowMs: number): void {
  const all = { ...outbox.sentMs, [kind]: [...(outbox.sentMs[kind] ?? []), nowMs] };
  const kept = Object.entries(all).map(
    ([name, timesMs]) => [name, lately(timesMs, nowMs).slice(-MOST_DOUBLINGS)] as const,
  );
  outbox.sentMs = Object.fromEntries(kept.filter(([, timesMs]) => timesMs.length > 0));
}

/** A message that the service refuses for its content is set aside for a while, so that it holds back no other. */
export function isSetAside({ refusedMs }: Tracked, nowMs: number): boolean {
  return refusedMs !== undefined && nowMs - refusedMs < REFUSED_PAUSE_MS;
}

/** Gives the number given up on. Only what is over ever is. */
export function setAside(outbox: Outbox, refused: Tracked[], nowMs: number): number {
  for (const tracked of refused) Object.assign(tracked, { refusedMs: nowMs, refusals: (tracked.refusals ?? 0) + 1 });
  const hopeless = refused.filter(({ endedMs, refusals = 0 }) => endedMs !== undefined && refusals >= MOST_REFUSALS);
  for (const { key } of hopeless) outbox.tracked.delete(key);
  return hopeless.length;
}
