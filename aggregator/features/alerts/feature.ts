import type { Context, Feature } from '../../core/context.js';
import { hasWebhook } from '../../core/settings/webhook.js';
import { checkWebhookSettings } from './webhook/receiver.js';
import { WebhookSender } from './webhook/sender.js';

export function alertsFeature(context: Context): Feature {
  checkWebhookSettings(context.settings);
  if (!hasWebhook(context.settings)) return {};
  const sender = new WebhookSender(context);
  return { tasks: [sender], stop: () => sender.stop() };
}
