import { poolMonitorRoute } from './adapters/modelarts/pool-monitor.js';
import { nomadRoutes } from './adapters/nomad/routes.js';
import { queryServices } from './api/query-services.js';
import { authFeature } from './auth/feature.js';
import { backupFeature } from './backup/feature.js';
import { foldTask } from './compaction/fold-task.js';
import { deriveTask } from './compaction/node-task.js';
import type { Context, Feature } from './core/context.js';
import { groupsFeature } from './groups/feature.js';
import { ingestFeature } from './ingest/feature.js';
import { integrationsFeature } from './integrations/feature.js';
import { trimTask } from './retention/trim-task.js';
import { schedulersFeature } from './schedulers/feature.js';
import { probeRoutes } from './server/probes.js';
import { webFeature } from './server/web/feature.js';
import { silentNodesTask } from './upkeep/silent-nodes.js';
import { storeHealthTask } from './upkeep/store-health.js';

/** Every part of the aggregator. */
export function createFeatures(context: Context): Feature[] {
  const features: Feature[] = [
    ingestFeature(context),
    {
      services: queryServices(context),
      routes: [...probeRoutes(context), ...nomadRoutes(context), poolMonitorRoute(context)],
      tasks: [foldTask, deriveTask, trimTask, silentNodesTask, storeHealthTask].map((task) => task(context)),
    },
    authFeature(context),
    groupsFeature(context),
    schedulersFeature(context),
    integrationsFeature(context),
    backupFeature(context),
  ];
  const services = features.flatMap((feature) => feature.services ?? []);
  return [...features, webFeature(context, services)];
}
