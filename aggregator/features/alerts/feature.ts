import { metricsRoute } from '../../adapters/prometheus/route.js';
import type { Context, Feature } from '../../core/context.js';
import { hasWebhook } from '../../core/settings/integrations.js';
import { checkWebhookSettings } from './webhook/receiver.js';
import { WebhookSender } from './webhook/sender.js';

export function integrationsFeature(context: Context): Feature {
  checkWebhookSettings(context.settings);
  const routes = [metricsRoute(context)];
  if (!hasWebhook(context.settings)) return { routes };
  const sender = new WebhookSender(context);
  return { routes, tasks: [sender], stop: () => sender.stop() };
}
