import { MINUTE_MS } from '../../../common/units.js';
import type { Group, PoolBudget } from '../../../proto/generated/poolstat/v1/groups.js';
import type { Context } from '../../core/context.js';
import { type Caller, may } from '../../core/permissions.js';
import type { PoolRecord } from '../../store/pools.js';
import { budgetOf, promisedBy, stateOf } from './budget.js';
import { toMessage } from './definition.js';
import { isIdle, readIdleness } from './idleness.js';
import { overagesSince } from './overages.js';
import { storedGroups, withDefault } from './stored.js';
import { capacityOf, measureUse } from './use.js';

/** A pool's groups, the default one included, each with its budget and its use now. It reads every node's newest report. */
export async function groupsOfPool(
  context: Context,
  caller: Caller,
  pool: PoolRecord,
): Promise<{ groups: Group[]; budget: PoolBudget }> {
  const [config, poolUse, capacity, open] = await Promise.all([
    context.store.policies.current(pool.name),
    measureUse(context, pool),
    capacityOf(context, pool),
    overagesSince(context, Infinity),
  ]);
  const nowMs = context.now();
  const overagesOf = (group: string): Group['overages'] =>
    open.filter((event) => event.pool === pool.name && event.group === group);
  let idleness: Awaited<ReturnType<typeof readIdleness>> | undefined;

  const groups: Group[] = [];
  for (const { definition, sinceMs } of withDefault(storedGroups(config), pool)) {
    const name = definition.GroupName;
    const use = poolUse.now(name);
    const autoStopMs = parseInt(definition.AutoStopInterval || '0') * MINUTE_MS;
    let idleSinceMs: number | undefined;
    if (autoStopMs > 0 && use && isIdle(poolUse.withSilent(name))) {
      idleness ??= await readIdleness(context, pool);
      idleSinceMs = Math.max(sinceMs, await idleness(name));
    }
    const group = {
      pool: pool.name,
      ...budgetOf(definition, context.settings.gpuPlanTimeZone, nowMs),
      type: definition.GroupType,
      use,
      overages: overagesOf(name),
      idleSinceMs,
      couldStop: nowMs - (idleSinceMs ?? nowMs) > autoStopMs,
      definition: may(caller, 'read-all') ? toMessage(definition) : undefined,
    };
    groups.push({ ...group, state: stateOf(group) });
  }
  const promised = promisedBy(groups);
  return {
    groups,
    budget: {
      pool: pool.name,
      revision: config.revision,
      capacityAcu: capacity.acu,
      capacityDevices: capacity.devices,
      promisedAcu: promised.acu,
      promisedDevices: promised.devices,
      overages: overagesOf(''),
    },
  };
}
