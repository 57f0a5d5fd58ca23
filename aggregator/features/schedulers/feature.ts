import { SchedulerServiceDefinition } from '../../../proto/generated/poolstat/v1/schedulers.js';
import type { Context, Feature } from '../../core/context.js';
import { defineService } from '../../core/service.js';
import { getSchedulerHistory } from './history.js';
import { planPolls } from './polling/plan.js';
import { createPoller } from './polling/poller.js';
import { pushSchedulerRecords } from './push.js';
import { getSchedulerSummary, listWaitingJobs } from './queries.js';
import { upkeepTask } from './upkeep.js';

export function schedulersFeature(context: Context): Feature {
  const service = defineService(SchedulerServiceDefinition, {
    getSchedulerSummary: {
      access: 'read-nodes',
      unary: (request, call) => getSchedulerSummary(context, request, call),
    },
    getSchedulerHistory: {
      access: 'read-nodes',
      unary: (request, call) => getSchedulerHistory(context, request, call),
    },
    listWaitingJobs: { access: 'read-jobs', unary: (request, call) => listWaitingJobs(context, request, call) },
    pushSchedulerRecords: { access: 'report', unary: (request, call) => pushSchedulerRecords(context, request, call) },
  });
  const pollers = planPolls(context.settings).map((polled) => createPoller(context, polled));
  return {
    services: [service],
    tasks: [upkeepTask(context), ...pollers],
    stop: async () => void (await Promise.all(pollers.map((poller) => poller.stop()))),
  };
}
