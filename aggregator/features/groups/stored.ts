import { PoolstatError } from '../../../common/errors.js';
import { notFound } from '../../core/scope.js';
import { DEFAULT_GROUP } from '../../model/policy.js';
import type { PoolConfig } from '../../store/policies.js';
import type { PoolRecord } from '../../store/pools.js';
import { defaultDefinition, type Definition, sameName } from './definition.js';

export const GROUP_FORMAT = 1;

/** One member of a pool's `groupDefinitions`. They are in name order, with the default group last. */
export interface StoredGroup {
  format: number;
  /** The pool's revision when this group last changed. */
  revision: number;
  /** When allocations began to count toward it here. An imported CreateTime may be years earlier. */
  sinceMs: number;
  definition: Definition;
}

export function storedGroups(config: PoolConfig): StoredGroup[] {
  const groups = config.groupDefinitions as StoredGroup[];
  if (groups.every(({ format }) => format <= GROUP_FORMAT)) return groups;
  throw new PoolstatError('precondition', "the pool's groups were stored by a newer aggregator; upgrade this one");
}

/** Adds the default group, unless it is defined. */
export function withDefault(groups: StoredGroup[], pool: PoolRecord): StoredGroup[] {
  if (groups.at(-1)?.definition.GroupName === DEFAULT_GROUP) return groups;
  const definition = defaultDefinition(pool.createdMs);
  return [...groups, { format: GROUP_FORMAT, revision: 0, sinceMs: 0, definition }];
}

export function groupNamed(groups: StoredGroup[], name: string): StoredGroup {
  const group = groups.find(({ definition }) => sameName(definition.GroupName, name));
  if (group) return group;
  throw notFound(
    'group',
    name,
    groups.map(({ definition }) => definition.GroupName),
  );
}
