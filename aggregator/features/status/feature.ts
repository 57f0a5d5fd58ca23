import { StatusServiceDefinition } from '../../../proto/generated/poolstat/v1/status.js';
import type { Context, Feature } from '../../core/context.js';
import { handlersOn } from '../../core/handlers.js';
import { defineService } from '../../core/service.js';
import { getStatus } from './status.js';
import { storeHealthTask } from './store-health.js';

export function statusFeature(context: Context): Feature {
  const { reads } = handlersOn(context);
  const service = defineService(StatusServiceDefinition, { getStatus: reads('read-nodes', getStatus) });
  return { services: [service], tasks: [storeHealthTask(context)] };
}
