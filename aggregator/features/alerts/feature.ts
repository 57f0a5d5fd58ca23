import { SECOND_MS } from '../../../common/units.js';
import { AlertServiceDefinition } from '../../../proto/generated/poolstat/v1/alerts.js';
import type { Context, Feature } from '../../core/context.js';
import { handlersOn } from '../../core/handlers.js';
import { defineService } from '../../core/service.js';
import type { Check } from '../findings/check.js';
import { presentFindings } from '../findings/present.js';
import { Courier, type Look } from './courier.js';
import { failingReceiversCheck } from './failing.js';
import { heartbeatOf } from './heartbeat.js';
import { listReceivers, testReceiver } from './queries.js';
import type { Receiver } from './receivers.js';
import { SERVICES } from './services/index.js';
import { WebhookSender } from './webhook/sender.js';
import { flaggedWebhooks, listedWebhook } from './webhook/targets.js';

/** So that the cost of a look does not grow with the receivers. */
const LOOK_LASTS_MS = SECOND_MS / 4;

function sharedLook(context: Context): (mustBeNew: boolean) => Promise<Look> {
  let latest: { look: Promise<Look>; untilMs: number } | undefined;
  async function look(): Promise<Look> {
    const nowMs = context.now();
    // Receivers hear of this one as a StoreOutage, since no outbox can be written while it lasts.
    return { nowMs, findings: (await presentFindings(context)).filter(({ kind }) => kind !== 'store-unwritable') };
  }
  return (mustBeNew) => {
    if (mustBeNew || !latest || performance.now() > latest.untilMs)
      latest = { look: look(), untilMs: performance.now() + LOOK_LASTS_MS };
    return latest.look;
  };
}

/** It throws if a setting or a file is wrong, so that a mistake stops the start rather than the first fault's message. */
export function alertsFeature(context: Context): Feature & { check: Check } {
  const { reads, changes } = handlersOn(context);
  const look = sharedLook(context);
  const receivers: Receiver[] = [
    ...context.settings.receivers.map((entry) =>
      entry.kind === 'webhook'
        ? new WebhookSender(context, listedWebhook(context, entry))
        : new Courier(context, entry, SERVICES[entry.kind], look),
    ),
    ...flaggedWebhooks(context).map((target) => new WebhookSender(context, target)),
    ...heartbeatOf(context),
  ];
  const service = defineService(AlertServiceDefinition, {
    listReceivers: reads('read-all', (_context, _request, call) => listReceivers(context, receivers, call)),
    testReceiver: changes('admin', (_context, { name }, call) => testReceiver(context, receivers, name, call)),
  });
  return {
    services: [service],
    tasks: receivers.flatMap(({ tasks }) => tasks),
    check: failingReceiversCheck(context, receivers),
    // If Redis is away, the leases run out instead.
    stop: async () => void (await Promise.allSettled(receivers.map((receiver) => receiver.release()))),
  };
}
