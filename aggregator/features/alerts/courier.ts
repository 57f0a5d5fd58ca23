import { messageOf } from '../../../common/errors.js';
import { SECOND_MS } from '../../../common/units.js';
import { Finding } from '../../../proto/generated/poolstat/v1/findings.js';
import type { Context, Task } from '../../core/context.js';
import type { ReceiverEntry } from '../../core/settings/receivers.js';
import type { Route } from '../../core/settings/routes.js';
import type { Outbox } from '../../model/alerts.js';
import type { OutboxStore } from '../../store/outboxes.js';
import { LONGEST_TURN_MS } from '../../store/receivers.js';
import { type Access, accessOf, withoutSecrets } from './access.js';
import { failureIdOf, TRIES_BEFORE_FINDING } from './failing.js';
import type { Outcome } from './http.js';
import { setAside } from './pacing.js';
import { Backoff, MARGIN_MS, type Receiver, TEST_MESSAGE, Turn } from './receivers.js';
import type { AlertService, Letter, Situation } from './services/service.js';
import { StoreOutage } from './store-outage.js';
import { isWaiting, observe } from './tracking.js';

/** The findings, as they were at one time. */
export interface Look {
  findings: Finding[];
  nowMs: number;
}

/**
 * Tells one receiver of findings. Of several aggregators, the one with its lease does. Watching and sending are two
 * tasks, so that what comes and goes while a try hangs is still seen.
 */
export class Courier implements Receiver {
  readonly name: string;
  readonly kind: string;
  readonly routes: Route[];
  readonly tasks: Task[];
  private readonly stored: OutboxStore;
  private readonly backoff: Backoff;
  private readonly outage = new StoreOutage();
  /** Set while this aggregator has the lease. Nothing is sent from an outbox that has not been brought up to date. */
  private current: { outbox: Outbox; nowMs: number } | undefined;
  private noted: { outbox: Outbox; waiting: number } | undefined;

  constructor(
    private readonly context: Context,
    private readonly entry: ReceiverEntry,
    private readonly service: AlertService,
    private readonly look: (mustBeNew: boolean) => Promise<Look>,
  ) {
    accessOf(entry);
    ({ name: this.name, kind: this.kind, routes: this.routes } = entry);
    this.stored = context.store.receivers.outboxOf(entry.name);
    this.backoff = new Backoff(context.log, entry);
    this.tasks = [
      { name: `watch for ${entry.name}`, intervalMs: SECOND_MS / 2, run: () => this.watch() },
      { name: `send to ${entry.name}`, intervalMs: SECOND_MS / 4, run: () => this.send() },
    ];
  }

  async test(signal: AbortSignal): Promise<Outcome> {
    const { store, now } = this.context;
    const access = accessOf(this.entry);
    const turn = new Turn(store, access, this.entry.timeoutMs);
    const about = { id: 'test', kind: 'test', category: 'poolstat', severity: 'info', sinceMs: now() };
    const finding = Finding.create({ ...about, title: TEST_MESSAGE, message: TEST_MESSAGE });
    let outcome: Outcome = {};
    for (const send of this.service.test(finding, this.situationAt(now()))) {
      await turn.wait(signal);
      outcome = await send(access, now());
      await turn.end(this.pauseAfter(outcome));
      if (outcome.failure) break;
    }
    return withoutSecrets(outcome, access);
  }

  release(): Promise<void> {
    return this.stored.release();
  }

  private hold(): Promise<Outbox | undefined> {
    return this.stored.hold(this.entry.timeoutMs + MARGIN_MS);
  }

  private async watch(): Promise<void> {
    const interest = { routes: this.routes, pages: this.service.pages };
    try {
      const outbox = await this.hold();
      this.outage.noteLease(outbox !== undefined);
      if (this.current?.outbox !== outbox) this.current = undefined;
      if (!outbox) return;
      // An outbox from a restore or another aggregator can know of findings that an earlier look would take for ended.
      const { findings, nowMs } = await this.look(this.current === undefined);
      const others = findings.filter(({ id }) => id !== failureIdOf(this.name));
      const lost = observe(outbox, others, interest, nowMs);
      this.current = { outbox, nowMs };
      await this.save(outbox, lost);
    } catch (error) {
      this.current = undefined;
      this.outage.noteError(error, this.context.now());
      throw error;
    } finally {
      this.outage.review(interest, this.context.now());
    }
  }

  private async save(outbox: Outbox, lost: number = 0): Promise<boolean> {
    const { store, log } = this.context;
    if (!(await this.stored.save(outbox))) return false;
    if (lost > 0) {
      log.error('a receiver will never be told of some findings', { receiver: this.name, findings: lost });
      await store.receivers.noteLost(this.name, lost);
    }
    const waiting = [...outbox.tracked.values()].filter(isWaiting).length;
    if (this.noted?.outbox !== outbox || this.noted.waiting !== waiting) {
      await store.receivers.noteWaiting(this.name, waiting);
      this.noted = { outbox, waiting };
    }
    return true;
  }

  private async send(): Promise<void> {
    const { store, now } = this.context;
    if (!this.backoff.isOver) return;
    const urgent = this.service.next(this.outage.outbox, this.situationAt(this.outage.reviewedMs));
    if (urgent) return void (await this.deliver(urgent, this.outage.outbox, accessOf(this.entry)));
    if (!this.current) return;
    const { outbox, nowMs } = this.current;
    const letter = this.service.next(outbox, this.situationAt(nowMs));
    if (!letter) return;

    let access: Access;
    try {
      access = accessOf(this.entry);
    } catch (error) {
      this.backoff.failed(messageOf(error));
      return store.receivers.noteFailure(this.name, now(), messageOf(error));
    }
    const turn = new Turn(store, access, this.entry.timeoutMs);
    if ((await this.hold()) !== outbox || !(await this.save(outbox)) || !(await turn.take())) return;
    // A stop waits for the try: to cut it short would be to send it twice.
    const { failure, lost } = await this.deliver(letter, outbox, access);
    await this.save(outbox, lost);
    await turn.end(this.pauseAfter({ failure }));
    const isWell = ![...outbox.tracked.values()].some(({ refusals }) => refusals);
    if (!failure) return store.receivers.noteDelivery(this.name, now(), isWell);
    // These are not tried again soon, so they count as lasting at once.
    const tries = failure.isRefusal || failure.isPartial ? TRIES_BEFORE_FINDING : 1;
    await store.receivers.noteFailure(this.name, now(), failure.reason, tries);
  }

  /** One try, and what it changes in memory. */
  private async deliver(letter: Letter, outbox: Outbox, access: Access): Promise<Outcome & { lost: number }> {
    const { now } = this.context;
    const { failure } = await letter.send(access, now());
    this.backoff.pauseFor(this.pauseAfter({ failure }));
    if (failure) this.backoff.failed(failure.reason);
    else this.backoff.succeeded();
    if (!failure || failure.isPartial) {
      for (const tracked of letter.about) tracked.refusals = tracked.refusedMs = undefined;
      letter.delivered(now());
    }
    if (failure?.isPartial || failure?.isRefusal) this.backoff.reset();
    return { failure, lost: failure?.isRefusal ? setAside(outbox, letter.about, now()) : 0 };
  }

  private pauseAfter({ failure }: Outcome): number {
    return Math.min(Math.max(this.service.pauseMs, failure?.retryAfterMs ?? 0), LONGEST_TURN_MS);
  }

  private situationAt(nowMs: number): Situation {
    return { entry: this.entry, nowMs, dashboardUrl: this.context.dashboardUrl() };
  }
}
