import type { Context, Feature } from '../../core/context.js';
import { overagesTask } from './overages.js';
import { groupService } from './service.js';

export function groupsFeature(context: Context): Feature {
  return { services: [groupService(context)], tasks: [overagesTask(context)] };
}
