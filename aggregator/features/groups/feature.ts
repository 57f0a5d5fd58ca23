import { analyticDbRoutes } from '../../adapters/analyticdb/routes.js';
import { modelArtsRoutes } from '../../adapters/modelarts/routes.js';
import type { Context, Feature } from '../../core/context.js';
import { overagesTask } from './overages.js';
import { groupService } from './service.js';

/** Resource groups, and the vendors' APIs over them and over pools. */
export function groupsFeature(context: Context): Feature {
  return {
    services: [groupService(context)],
    routes: [...analyticDbRoutes(context), ...modelArtsRoutes(context)],
    tasks: [overagesTask(context)],
  };
}
