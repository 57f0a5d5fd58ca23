import { quote } from '../../../common/errors.js';
import { type Definition, FIELDS, readDefinition, sameName, usersOf } from '../../features/groups/definition.js';
import { editGroups } from '../../features/groups/edit.js';
import { Findings } from '../../features/groups/findings.js';
import { checkUser } from '../../features/groups/formats.js';
import { choice, formatted, isObject } from '../../features/groups/readers.js';
import { deleteGroup } from '../../features/groups/service.js';
import { type StoredGroup, withDefault } from '../../features/groups/stored.js';
import { type ActionCall, existingGroup, groupsOf } from './action.js';
import { malformed, missing, VendorError } from './errors.js';
import type { VendorRequest } from './request.js';

const ONLY_IN_RESPONSES = [
  'ElasticMinComputeResource',
  'RunningClusterCount',
  'GroupUsers',
  'CreateTime',
  'UpdateTime',
  'Status',
  'Message',
];
const CREATE_FIELDS = Object.keys(FIELDS).filter((name) => !ONLY_IN_RESPONSES.includes(name));
const MODIFY_FIELDS = CREATE_FIELDS.filter((name) => !['Engine', 'Classification', 'ScalePolicy'].includes(name));

function givenFields(request: VendorRequest, names: string[]): Definition {
  request.required('GroupName');
  request.required('GroupType');
  // A file may leave the unit out. The vendor's API does not.
  for (const name of ['MinComputeResource', 'MaxComputeResource']) {
    const amount = request.optional(name);
    if (amount && !/acu$/i.test(amount)) throw malformed(name, `${quote(amount)} is not an amount such as 16ACU`);
  }
  const findings = new Findings();
  const { definition } = readDefinition(
    Object.fromEntries(names.map((name) => [name, request.optional(name)])),
    [],
    findings,
  );
  findings.throwIfErrors();
  return definition;
}

/** Stores the groups that `change` makes of those that the pool has at that moment. */
async function put(
  { context, caller, pool }: ActionCall,
  change: (groups: StoredGroup[]) => object[],
): Promise<object> {
  await editGroups(context, caller, pool, (stored) => {
    const findings = new Findings();
    return { put: change(withDefault(stored, pool)).map((data) => readDefinition(data, [], findings)), findings };
  });
  return {};
}

export function createGroup(call: ActionCall): Promise<object> {
  const definition = givenFields(call.request, CREATE_FIELDS);
  return put(call, (groups) => {
    if (!groups.some((group) => sameName(group.definition.GroupName, definition.GroupName))) return [definition];
    throw new VendorError(400, 'InvalidPoolName.AlreadyExists', 'The resource group already exists.');
  });
}

/** Omitted fields stay, inside nested objects too. A list, and EngineParams, is replaced whole. */
function overlay(base: Record<string, unknown>, changes: Record<string, unknown>): Record<string, unknown> {
  const merged = { ...base };
  for (const [name, value] of Object.entries(changes)) {
    const before = base[name];
    merged[name] = name !== 'EngineParams' && isObject(before) && isObject(value) ? overlay(before, value) : value;
  }
  return merged;
}

export function modifyGroup(call: ActionCall): Promise<object> {
  const { request } = call;
  const changes = givenFields(request, MODIFY_FIELDS);
  // Poolstat stops nothing, and a response has no status for a stopped group.
  if (request.optional('Status') && request.read('Status', choice('starting', 'stopping')) === 'starting')
    changes.Status = 'Running';
  return put(call, (groups) => [overlay(existingGroup(groups, changes.GroupName), changes)]);
}

export async function removeGroup(call: ActionCall): Promise<object> {
  const { GroupName: name } = existingGroup(await groupsOf(call), call.request.read('GroupName', FIELDS.GroupName));
  await deleteGroup(call.context, call.caller, { pool: call.pool.name, name });
  return {};
}

/** The groups whose users `change` changes, changed. */
function withUsers(groups: StoredGroup[], change: (users: string[], group: Definition) => string[]): object[] {
  return groups.flatMap(({ definition }) => {
    const users = change(usersOf(definition), definition).join(',');
    return users === (definition.GroupUsers ?? '') ? [] : [{ ...definition, GroupUsers: users }];
  });
}

/** A user counts toward one group, so binding them to one takes them out of any other. */
export function bindUser(call: ActionCall): Promise<object> {
  const name = call.request.read('GroupName', FIELDS.GroupName);
  const user = call.request.read('GroupUser', formatted(checkUser));
  return put(call, (groups) => {
    const target = existingGroup(groups, name);
    return withUsers(groups, (users, group) =>
      group === target ? [...new Set([...users, user])] : users.filter((one) => one !== user),
    );
  });
}

/** Without a group, the user leaves every group. Without a user, the group loses all of its users. */
export function unbindUser(call: ActionCall): Promise<object> {
  const { request } = call;
  const name = request.has('GroupName') ? request.read('GroupName', FIELDS.GroupName) : undefined;
  const user = request.has('GroupUser') ? request.read('GroupUser', formatted(checkUser)) : undefined;
  if (name === undefined && user === undefined) throw missing('GroupName', 'give GroupName, GroupUser or both');
  return put(call, (groups) => {
    const target = name === undefined ? undefined : existingGroup(groups, name);
    return withUsers(groups, (users, group) =>
      users.filter((one) => (target ?? group) !== group || (user ?? one) !== one),
    );
  });
}
