import { SEVERITIES } from '../../../../common/formats/events.js';
import { SECOND_MS } from '../../../../common/units.js';
import type { Event } from '../../../../proto/generated/poolstat/v1/events.js';
import type { Context, Task } from '../../../core/context.js';
import { eventScopes } from '../../../store/events.js';
import type { Announcement, WebhookStore } from '../../../store/webhook.js';
import { messageAbout } from './message.js';
import { type Failure, post } from './receiver.js';

/** The lease outlasts the longest try by this much. */
const LEASE_MARGIN_MS = 5 * SECOND_MS;
const FIRST_BACKOFF_MS = SECOND_MS;

/** These answers blame the message, not the receiver. Trying for ever would hold back every later one. */
const REJECTIONS = [400, 413, 422];
const MOST_REJECTIONS = 10;

/** Sends events' starts and ends one at a time, in order. Of several aggregators, the one with the lease does. */
export class WebhookSender implements Task {
  readonly name = 'webhook';
  readonly intervalMs: number;
  private readonly queue: WebhookStore;
  /** Of the message at the head of the queue. */
  private failures = 0;
  private rejections = 0;
  private lastReason: string | undefined;
  private retryAtMs = 0;

  constructor(private readonly context: Context) {
    this.intervalMs = Math.min(SECOND_MS, context.settings.webhookMaxBackoffMs);
    this.queue = context.store.webhook;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { store, settings, log } = this.context;
    const keepLease = (): Promise<boolean> => this.queue.keepLease(settings.webhookTimeoutMs + LEASE_MARGIN_MS);
    while ((await keepLease()) && performance.now() >= this.retryAtMs) {
      const { announcements, lost } = await this.queue.next(eventScopes([...(await store.pools.all()).values()]));
      if (lost > 0) log.error('the webhook fell too far behind, and messages were lost', { messages: lost });
      for (const announcement of announcements) {
        if (signal.aborted || !(await keepLease()) || !(await this.deliver(announcement, signal))) return;
      }
      if (announcements.length === 0 && lost === 0) return;
    }
  }

  /** Lets another aggregator take over at once. If Redis is away, the lease runs out instead. */
  async stop(): Promise<void> {
    await this.queue.releaseLease().catch(() => undefined);
  }

  /** Whether to go on to the next one. */
  private async deliver(announcement: Announcement, signal: AbortSignal): Promise<boolean> {
    const { settings, store, log, now } = this.context;
    const { event } = announcement;
    if (!this.wants(event)) return this.queue.pass(announcement);
    const simulated = event.node !== '' && (await store.directory.get(event.node))?.simulated === true;
    const failure = await post(settings, messageAbout(event, simulated), now(), signal);
    if (failure && !this.givesUpAfter(failure)) {
      this.backOff(failure);
      await this.queue.noteFailure();
      return false;
    }
    if (failure) log.error('the webhook keeps rejecting a message, which is skipped', { event: event.id });
    else if (this.failures > 0) log.info('the webhook is taking messages again');
    [this.failures, this.rejections, this.lastReason] = [0, 0, undefined];
    return this.queue.pass(announcement, failure ? 'rejected' : 'delivered');
  }

  private wants({ severity }: Event): boolean {
    const below: string[] = SEVERITIES.slice(0, SEVERITIES.indexOf(this.context.settings.webhookSeverity));
    return !below.includes(severity);
  }

  private givesUpAfter({ status = 0 }: Failure): boolean {
    return REJECTIONS.includes(status) && ++this.rejections >= MOST_REJECTIONS;
  }

  private backOff({ reason, retryAfterMs = 0 }: Failure): void {
    const { settings, log } = this.context;
    const pauseMs = Math.max(FIRST_BACKOFF_MS * 2 ** this.failures++, retryAfterMs);
    this.retryAtMs = performance.now() + Math.min(pauseMs, settings.webhookMaxBackoffMs);
    log[reason === this.lastReason ? 'debug' : 'warn']('the webhook failed and will be tried again', { reason });
    this.lastReason = reason;
  }
}
