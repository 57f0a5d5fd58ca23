import { HistoryServiceDefinition } from '../../../proto/generated/poolstat/v1/history.js';
import type { Context, Feature } from '../../core/context.js';
import { handlersOn } from '../../core/handlers.js';
import { defineService } from '../../core/service.js';
import { getAllocationHistory, getNodeHistory, getTimeline } from './history.js';

export function historyFeature(context: Context): Feature {
  const { reads } = handlersOn(context);
  const service = defineService(HistoryServiceDefinition, {
    getNodeHistory: reads('read-nodes', getNodeHistory),
    getAllocationHistory: reads('read-jobs', getAllocationHistory),
    getTimeline: reads('read-nodes', getTimeline),
  });
  return { services: [service] };
}
