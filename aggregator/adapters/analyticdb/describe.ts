import { createHash } from 'node:crypto';
import { roundedTo } from '../../../common/formats/quantities.js';
import { nodesOf } from '../../core/scope.js';
import { budgetOf, promisedBy } from '../../features/groups/budget.js';
import { type Definition, FIELDS, sameName } from '../../features/groups/definition.js';
import { choice } from '../../features/groups/readers.js';
import { capacityOf } from '../../features/groups/use.js';
import { currentNodes } from '../../features/nodes/current.js';
import { type ActionCall, groupsOf } from './action.js';

/** Its callers, such as the Terraform provider, expect names in upper case. */
export const OLD_VERSION = '2019-03-15';

/** Scripts count on these fields being there. */
function withDefaults(definition: Definition): Definition & { Status: string } {
  return {
    ...definition,
    EnableSpot: definition.EnableSpot ?? 'False',
    GroupUsers: definition.GroupUsers ?? '',
    Status: definition.Status ?? 'Running',
    Engine: definition.Engine ?? 'AnalyticDB',
    Rules: (definition.Rules ?? []).map((rule) => ({ GroupName: definition.GroupName, ...rule })),
  };
}

export async function describeGroups(call: ActionCall): Promise<object> {
  const { request } = call;
  const [name, type] = (['GroupName', 'GroupType'] as const).map(
    (field) => request.optional(field) && request.read(field, FIELDS[field]),
  );
  const groups = (await groupsOf(call))
    .map(({ definition }) => withDefaults(definition))
    .filter(({ GroupName, GroupType }) => (!name || sameName(name, GroupName)) && (!type || type === GroupType));
  if (request.routing('Version') === OLD_VERSION)
    for (const group of groups) group.GroupName = group.GroupName.toUpperCase();
  return { GroupsInfo: groups };
}

export async function describeResourceDetail(call: ActionCall): Promise<object> {
  const { context, pool, request } = call;
  const definitions = (await groupsOf(call)).map(({ definition }) => definition);
  const { acu } = await capacityOf(context, pool);
  const promised = promisedBy(
    definitions.map((definition) => budgetOf(definition, context.settings.gpuPlanTimeZone, context.now())),
  );
  const lessAcu = (taken: number): string | undefined =>
    acu === undefined ? acu : `${roundedTo(Math.max(0, acu - taken), 2)}ACU`;
  const groups = definitions.map(withDefaults).map((group) => ({
    PoolId: createHash('sha256').update(`${pool.name} ${group.GroupName}`).digest().readUInt32BE() >>> 1,
    PoolName: group.GroupName,
    PoolType: group.GroupType.toLowerCase(),
    PoolUsers: group.GroupUsers,
    Status: group.Status.toLowerCase(),
    MinComputeResource: group.MinComputeResource ?? '0ACU',
    // With no maximum, a group may take the whole pool.
    MaxComputeResource: group.MaxComputeResource ?? lessAcu(0),
    EnableSpot: group.EnableSpot === 'True',
  }));
  return {
    Code: 200,
    Data: {
      DBClusterId: request.required('DBClusterId'),
      ComputeResource: lessAcu(0),
      FreeComputeResource: lessAcu(promised.acu),
      StorageResource: '0ACU',
      ResourceGroupList: groups,
    },
  };
}

/** One spec for each model of device in the pool, in units of a power of two up to the most on one node. */
export async function describeSpecs({ context, pool, request }: ActionCall): Promise<object> {
  request.read('ResourceGroupType', choice('ai'));
  const models = new Map<string, { total: number; mostOnANode: number }>();
  for await (const { attribution } of currentNodes(context, await nodesOf(context, [pool]))) {
    for (const model of new Set(attribution.devices.map(({ facts }) => facts.model))) {
      const count = attribution.devices.filter(({ facts }) => facts.model === model).length;
      const { total = 0, mostOnANode = 0 } = models.get(model) ?? {};
      models.set(model, { total: total + count, mostOnANode: Math.max(mostOnANode, count) });
    }
  }
  const specs = [...models].map(([model, { total, mostOnANode }]) => ({
    Name: model,
    Type: 'GPU',
    MaxQuantity: total,
    AllocateUnits: Array.from({ length: Math.floor(Math.log2(mostOnANode)) + 1 }, (_, power) => `${2 ** power}`),
  }));
  return { Specs: specs };
}
