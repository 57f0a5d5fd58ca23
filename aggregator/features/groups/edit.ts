import { PoolstatError } from '../../../common/errors.js';
import { formatBytes, MIB } from '../../../common/units.js';
import type { ApplyGroupsResponse, GroupChange } from '../../../proto/generated/poolstat/v1/groups.js';
import type { Context } from '../../core/context.js';
import { compareText } from '../../core/paging.js';
import type { Caller } from '../../core/permissions.js';
import { DEFAULT_GROUP } from '../../model/policy.js';
import type { ConfigChange, PoolConfig } from '../../store/policies.js';
import type { PoolRecord } from '../../store/pools.js';
import { type Definition, type Given, sameName } from './definition.js';
import { diffDefinitions } from './diff.js';
import type { Findings } from './findings.js';
import { formatTime } from './formats.js';
import { checkNamesDiffer, reviewGroup, reviewPool } from './review.js';
import { toGroupRules } from './rules.js';
import { GROUP_FORMAT, type StoredGroup, storedGroups } from './stored.js';
import { capacityOf } from './use.js';

const MAX_GROUPS = 500;
/** Every ingest reads them after a change, and one gRPC message must hold them. */
const MAX_STORED_BYTES = 2 * MIB;
const PAST_TENSE: Record<string, string> = { create: 'created', update: 'updated', delete: 'deleted' };

/** Groups to create or replace whole, and the names of groups to delete. */
export interface Edit {
  put?: Given[];
  remove?: string[];
  findings: Findings;
}

export interface EditOptions {
  dryRun?: boolean;
  /** A group that has changed since this revision may not be changed again. */
  baseRevision?: number;
}

interface Outcome {
  groups: StoredGroup[];
  changes: GroupChange[];
}

/** The one way to change a pool's groups: all or nothing. `edit` runs again if another edit gets in between. */
export async function editGroups(
  context: Context,
  caller: Caller,
  pool: PoolRecord,
  edit: (stored: StoredGroup[]) => Edit,
  { dryRun = false, baseRevision }: EditOptions = {},
): Promise<ApplyGroupsResponse> {
  const { store, now } = context;
  const capacity = await capacityOf(context, pool);
  let changes: GroupChange[] = [];
  let warnings: string[] = [];
  const attempt = (config: PoolConfig): ConfigChange | undefined => {
    const stored = storedGroups(config);
    const { put = [], remove = [], findings } = edit(stored);
    findings.throwIfErrors();
    checkSize(put.map(({ definition }) => definition));
    checkNamesDiffer(put, findings);
    for (const given of put) reviewGroup(given, now(), findings);
    const outcome = merge(stored, put, remove, config.revision + 1, now());
    const definitions = outcome.groups.map(({ definition }) => definition);
    checkSize(definitions);
    reviewPool(definitions, put, capacity, findings);
    findings.throwIfErrors();
    if (baseRevision !== undefined) checkUnchangedSince(baseRevision, stored, outcome.changes);
    [changes, warnings] = [outcome.changes, findings.warnings()];
    if (dryRun || changes.every(({ action }) => action === 'none')) return undefined;
    return { groupDefinitions: outcome.groups, groups: toGroupRules(definitions) };
  };
  const { revision } = await store.policies.update(pool.name, now(), attempt);

  for (const { name, action, fields } of dryRun ? [] : changes) {
    if (action === 'none') continue;
    const changed =
      action === 'update' ? `: ${[...new Set(fields.map(({ path }) => /^\w+/.exec(path)![0]))].join(', ')}` : '';
    const message = `group ${name} of pool ${pool.name} was ${PAST_TENSE[action]}${changed}`;
    const event = { category: 'admin' as const, kind: `group-${PAST_TENSE[action]}`, severity: 'info', message };
    await store.events.record({ ...event, pool: pool.name, group: name, actor: caller.id }, now());
  }
  return { pool: pool.name, changes, warnings, revision, dryRun };
}

function merge(stored: StoredGroup[], put: Given[], remove: string[], revision: number, nowMs: number): Outcome {
  const groups = new Map(stored.map((group) => [group.definition.GroupName.toLowerCase(), group]));
  const changes: GroupChange[] = [];
  for (const given of put) {
    const key = given.definition.GroupName.toLowerCase();
    const before = groups.get(key);
    const definition = stamped(given.definition, before?.definition, formatTime(nowMs));
    const fields = diffDefinitions(before?.definition, definition);
    const action = !before ? 'create' : fields.length > 0 ? 'update' : 'none';
    changes.push({ name: definition.GroupName, action, fields });
    const sinceMs = before?.sinceMs ?? (key === DEFAULT_GROUP ? 0 : nowMs);
    if (action !== 'none') groups.set(key, { format: GROUP_FORMAT, revision, sinceMs, definition });
  }
  for (const name of remove) {
    const { definition } = groups.get(name.toLowerCase())!;
    changes.push({ name: definition.GroupName, action: 'delete', fields: diffDefinitions(definition, undefined) });
    groups.delete(name.toLowerCase());
  }
  const order = ([a]: [string, unknown], [b]: [string, unknown]): number =>
    Number(a === DEFAULT_GROUP) - Number(b === DEFAULT_GROUP) || compareText(a, b);
  return { groups: [...groups].sort(order).map(([, group]) => group), changes };
}

/** An import keeps its times. A name keeps its first spelling, since history and bills are filed under it. */
function stamped(given: Definition, before: Definition | undefined, now: string): Definition {
  const { CreateTime, UpdateTime = '' } = given;
  return {
    ...given,
    GroupName: before?.GroupName ?? given.GroupName,
    CreateTime: CreateTime || before?.CreateTime || now,
    UpdateTime: UpdateTime > (before?.UpdateTime ?? '') ? UpdateTime : now,
  };
}

function checkSize(definitions: Definition[]): void {
  if (definitions.length > MAX_GROUPS) throw new PoolstatError('limit', `a pool can have at most ${MAX_GROUPS} groups`);
  if (Buffer.byteLength(JSON.stringify(definitions)) <= MAX_STORED_BYTES) return;
  throw new PoolstatError('limit', `a pool's groups can take at most ${formatBytes(MAX_STORED_BYTES)} together`);
}

function checkUnchangedSince(baseRevision: number, stored: StoredGroup[], changes: GroupChange[]): void {
  const newer = stored
    .filter(({ revision }) => revision > baseRevision)
    .map(({ definition }) => definition.GroupName)
    .filter((name) => changes.some((change) => change.action !== 'none' && sameName(change.name, name)));
  if (newer.length === 0) return;
  throw new PoolstatError(
    'conflict',
    `${newer.slice(0, 10).join(', ')} changed after revision ${baseRevision}, which this edit started from, so nothing was applied; export again and repeat the edit, or overwrite with --force`,
  );
}
