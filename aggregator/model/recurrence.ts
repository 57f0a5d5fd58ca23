import { HOUR_MS, MINUTE_MS } from '../../common/units.js';
import type { EndedEvent } from '../../proto/generated/poolstat/store/v1/store.js';
import type { Event, EventAllocation } from '../../proto/generated/poolstat/v1/events.js';

/** A fault that is back within this time of its end reopens its event. */
export const RECURRENCE_WINDOW_MS = 15 * MINUTE_MS;
/** An occurrence that lasts longer is an outage, not a flap: it is not reopened, and names no further allocations. */
const LONGEST_FLAP_MS = HOUR_MS;
/** An event that would name more is left as it is, and a new one begins. */
export const MAX_EVENT_ALLOCATIONS = 500;
const SHORTEST_HOLD_MS = MINUTE_MS;
const MAX_REMEMBERED_PER_NODE = 256;

/** When its latest occurrence began. */
export function latestStartMs({ startMs, lastStartMs = startMs }: Event): number {
  return lastStartMs;
}

/** Whether an event that overlaps an allocation's run met it, and did not only come before and after it. */
export function touched(event: Event, run: { id: string; endMs: number }): boolean {
  // One workload's own limit says nothing of its neighbours.
  if (event.kind === 'oom-kill-at-limit') return event.allocations.some(({ id }) => id === run.id);
  const namesItsAllocations = event.deviceId !== '' || event.allocations.length > 0;
  if (event.count <= 1 || !namesItsAllocations) return true;
  return run.endMs >= latestStartMs(event) || event.allocations.some(({ id }) => id === run.id);
}

function together(known: EventAllocation[], others: EventAllocation[]): EventAllocation[] {
  const ids = new Set(known.map(({ id }) => id));
  return [...known, ...others.filter(({ id }) => !ids.has(id))];
}

/**
 * How long a fault that has recurred must stay away before its end is announced: as long as it has been flapping. Each
 * false ending then doubles the next wait, so that any pattern of flapping gives only a few.
 */
function holdMs(event: Event): number {
  return Math.min(RECURRENCE_WINDOW_MS, Math.max(SHORTEST_HOLD_MS, latestStartMs(event) - event.startMs));
}

/** When `passTime` next has something to do about it. */
export function nextChangeMs({ event, isEndHeld }: EndedEvent): number {
  return event!.endMs! + (isEndHeld ? holdMs(event!) : RECURRENCE_WINDOW_MS);
}

const SUBJECT = ['kind', 'deviceId', 'node', 'part', 'group', 'pool', 'category', 'severity'] as const;
const subjectOf = (event: Event, isMomentary: boolean): string =>
  JSON.stringify([isMomentary, ...SUBJECT.map((field) => event[field])]);

/**
 * Turns occurrences into events, and collects what must be stored and announced. It goes only by the times that it is
 * given, so that a replay gives the same. What is stored is always current; only the announcements are held back.
 */
export class Recurrences {
  /** The latest version of each event that has changed. */
  readonly stored = new Map<string, Event>();
  /** Starts and ends for the feed, in order. */
  readonly announced: Event[] = [];
  private readonly ended: Map<string, EndedEvent>;

  /** Without `isMerging`, each occurrence is an event of its own. */
  constructor(
    ended: readonly EndedEvent[],
    private readonly isMerging: boolean,
    private readonly mostRemembered: number = MAX_REMEMBERED_PER_NODE,
  ) {
    this.ended = new Map(ended.map((one) => [subjectOf(one.event!, one.isMomentary), one]));
  }

  /** What the next `Recurrences` must be given. */
  get remembered(): EndedEvent[] {
    return [...this.ended.values()];
  }

  /** Takes in an occurrence, which has an end only if it was over at once. Gives its event. */
  begin(occurrence: Event): Event {
    const isMomentary = occurrence.endMs !== undefined;
    const subject = subjectOf(occurrence, isMomentary);
    const before = this.ended.get(subject);
    const reopened = before && reopen(before.event!, occurrence);
    if (reopened) this.ended.delete(subject);
    else this.forget(subject);
    const event = reopened ?? { ...occurrence, count: 1 };
    if (isMomentary) return this.remember(event, true);
    this.stored.set(event.id, event);
    // While its end is held back, the feed's readers still take it to be open.
    if (!reopened || !before.isEndHeld) this.announced.push(event);
    return event;
  }

  /** Adds the allocations that have come to an open event's device. */
  meet(event: Event, nowMs: number, present: () => EventAllocation[]): Event {
    if (!this.isMerging || nowMs - latestStartMs(event) > LONGEST_FLAP_MS) return event;
    const allocations = together(event.allocations, present()).slice(0, MAX_EVENT_ALLOCATIONS);
    if (allocations.length <= event.allocations.length) return event;
    this.stored.set(event.id, { ...event, allocations });
    return this.stored.get(event.id)!;
  }

  end(event: Event, endMs: number): void {
    this.remember({ ...event, endMs: Math.max(endMs, latestStartMs(event)) }, false);
  }

  /** For a node that has gone: nothing of it can recur. */
  endAll(open: Event[], endMs: number): void {
    for (const event of open) this.end(event, endMs);
    this.passTime(Infinity);
  }

  /** Announces the ends that have held, and forgets what can no longer recur. */
  passTime(nowMs: number): void {
    for (const [subject, one] of this.ended) {
      // An end far ahead was dated by a wrong clock.
      const quietMs = Math.abs(nowMs - one.event!.endMs!);
      if (quietMs > RECURRENCE_WINDOW_MS) this.forget(subject);
      else if (one.isEndHeld && quietMs > holdMs(one.event!)) {
        this.announced.push(one.event!);
        this.ended.set(subject, { ...one, isEndHeld: false });
      }
    }
  }

  private remember(event: Event, isMomentary: boolean): Event {
    const subject = subjectOf(event, isMomentary);
    const mayRecur =
      this.isMerging &&
      event.endMs! - latestStartMs(event) <= LONGEST_FLAP_MS &&
      event.allocations.length < MAX_EVENT_ALLOCATIONS;
    const isEndHeld = mayRecur && event.count > 1;
    this.forget(subject);
    if (mayRecur && this.ended.size >= this.mostRemembered) this.forget(this.ended.keys().next().value!);
    if (mayRecur) this.ended.set(subject, { event, isMomentary, isEndHeld });
    if (!isEndHeld) this.announced.push(event);
    this.stored.set(event.id, event);
    return event;
  }

  private forget(subject: string): void {
    const one = this.ended.get(subject);
    if (one?.isEndHeld) this.announced.push(one.event!);
    this.ended.delete(subject);
  }
}

/** The event with one more occurrence, if that belongs to it. */
function reopen(event: Event, { startMs, endMs, message, allocations: present }: Event): Event | undefined {
  const allocations = together(event.allocations, present);
  const isInTime = startMs >= latestStartMs(event) && startMs - event.endMs! <= RECURRENCE_WINDOW_MS;
  if (!isInTime || allocations.length > MAX_EVENT_ALLOCATIONS) return undefined;
  return { ...event, count: Math.max(1, event.count) + 1, lastStartMs: startMs, endMs, message, allocations };
}
