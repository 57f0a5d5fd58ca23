import { poolMonitorRoute } from './adapters/modelarts/pool-monitor.js';
import { nomadRoutes } from './adapters/nomad/routes.js';
import { foldTask } from './compaction/fold-task.js';
import { deriveTask } from './compaction/node-task.js';
import type { Context, Feature } from './core/context.js';
import { integrationsFeature } from './features/alerts/feature.js';
import { authFeature } from './features/auth/feature.js';
import { backupFeature } from './features/backup/feature.js';
import { groupsFeature } from './features/groups/feature.js';
import { silentNodesTask } from './features/nodes/silent-nodes.js';
import { queryServices } from './features/query-services.js';
import { schedulersFeature } from './features/schedulers/feature.js';
import { storeHealthTask } from './features/status/store-health.js';
import { ingestFeature } from './ingest/feature.js';
import { trimTask } from './retention/trim-task.js';
import { probeRoutes } from './server/probes.js';
import { webFeature } from './server/web/feature.js';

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
