import type { Command } from 'commander';
import { asText, optional } from '../../../common/setting-types.js';
import { SchedulerServiceDefinition } from '../../../proto/generated/poolstat/v1/schedulers.js';
import { viewCommand } from '../../frame/command.js';
import { filterFlags } from '../../frame/filters.js';
import { listView } from '../../render/view.js';
import { troubleNotes, waitingColumns } from './views.js';

export function command(): Command {
  return viewCommand({
    usage: 'queue [QUEUE]',
    description: 'List the waiting jobs, the longest wait first, and whether the pool has the devices for each.',
    flags: {
      scheduler: optional('NAME', 'only this scheduler', asText),
      namespace: filterFlags.namespace,
      owner: filterFlags.owner,
    },
    watchable: true,
    async view({ client, args, zone, settings: { pool, scheduler, namespace, owner } }) {
      const request = { pool, scheduler, namespace, owner, queue: args[0] };
      const response = await client.list(SchedulerServiceDefinition, 'listWaitingJobs', request, 'jobs');
      const { jobs, schedulers } = response;
      const notes = [...troubleNotes(schedulers, zone), ...response.notes];
      return { ...listView(response, jobs, waitingColumns(zone), 'No waiting job is listed.'), notes };
    },
  });
}
