import { StatusServiceDefinition } from '../../../proto/generated/poolstat/v1/status.js';
import type { Context, Feature } from '../../core/context.js';
import { handlersOn } from '../../core/handlers.js';
import { defineService } from '../../core/service.js';
import { GrowthMeter } from './growth-meter.js';
import { getStatus } from './status.js';
import { storeHealthTask, storeWritesTask } from './store-health.js';

export function statusFeature(context: Context): Feature {
  const { reads } = handlersOn(context);
  const meter = new GrowthMeter();
  const service = defineService(StatusServiceDefinition, {
    getStatus: reads('read-nodes', (_context, _request, call) => getStatus(context, call, meter)),
  });
  return { services: [service], tasks: [storeHealthTask(context, meter), storeWritesTask(context)] };
}
