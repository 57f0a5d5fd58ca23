import { messageOf } from '../../../common/errors.js';
import type { Context } from '../../core/context.js';
import type { Access } from '../../core/permissions.js';
import type { Call } from '../../core/service.js';
import type { Definition } from '../../features/groups/definition.js';
import { groupNamed, type StoredGroup, storedGroups, withDefault } from '../../features/groups/stored.js';
import type { PoolRecord } from '../../store/pools.js';
import { unknownGroup } from './errors.js';
import type { VendorRequest } from './request.js';

/** What an action is given. `pool` is the one that DBClusterId names. */
export interface ActionCall extends Call {
  context: Context;
  pool: PoolRecord;
  request: VendorRequest;
}

export interface Action {
  access: Access;
  /** Resolves with the response's fields besides RequestId. */
  run(call: ActionCall): Promise<object>;
}

/** The pool's groups, the default one included. */
export async function groupsOf({ context, pool }: ActionCall): Promise<StoredGroup[]> {
  return withDefault(storedGroups(await context.store.policies.current(pool.name)), pool);
}

export function existingGroup(groups: StoredGroup[], name: string): Definition {
  try {
    return groupNamed(groups, name).definition;
  } catch (error) {
    throw unknownGroup(messageOf(error));
  }
}
