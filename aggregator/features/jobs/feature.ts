import { JobServiceDefinition } from '../../../proto/generated/poolstat/v1/jobs.js';
import type { Context, Feature } from '../../core/context.js';
import { handlersOn } from '../../core/handlers.js';
import { defineService } from '../../core/service.js';
import { exportAllocations, getJob, listJobs } from './jobs.js';

export function jobsFeature(context: Context): Feature {
  const { reads, streams } = handlersOn(context);
  const service = defineService(JobServiceDefinition, {
    listJobs: reads('read-jobs', listJobs),
    getJob: reads('read-jobs', getJob),
    exportAllocations: streams('read-jobs', exportAllocations),
  });
  return { services: [service] };
}
