import { invalid } from '../../../common/errors.js';
import { addKnown, HOUR_MS, scaleKnown } from '../../../common/units.js';
import type {
  IdleHolder,
  ListIdleHoldersRequest,
  ListIdleHoldersResponse,
} from '../../../proto/generated/poolstat/v1/devices.js';
import type { Context } from '../../core/context.js';
import { seesNamespace } from '../../core/permissions.js';
import { nodesInScope } from '../../core/scope.js';
import type { Call } from '../../core/service.js';
import { priceAt } from '../../model/prices.js';
import { coverageOf } from '../nodes/coverage.js';
import { currentNodes } from '../nodes/current.js';
import { compactNode } from '../nodes/compact-node.js';

export async function listIdleHolders(
  context: Context,
  request: ListIdleHoldersRequest,
  { caller }: Call,
): Promise<ListIdleHoldersResponse> {
  if (!(request.minIdleSeconds >= 0)) throw invalid('min_idle_seconds must be 0 or more');
  const { pools, nodes } = await nodesInScope(context, caller, request);
  const prices = await context.store.prices.list();
  const holders: IdleHolder[] = [];
  for await (const { status, attribution, pool, record } of currentNodes(context, nodes)) {
    const idle = attribution.devices.flatMap(({ holdings }) => holdings.filter(({ activity }) => activity === 'idle'));
    if (status !== 'ready' || idle.length === 0) continue;
    // The view says who is idle now; the ledger says for how long.
    for (const ledger of (await compactNode(context, pool, record.name, 'ledger')).ledger.running) {
      const own = idle.filter(({ holder }) => holder.facts.id === ledger.id);
      const spells = ledger.devices.filter(
        ({ id, idleSpellMs }) =>
          idleSpellMs >= request.minIdleSeconds * 1000 && own.some(({ device }) => device.facts.id === id),
      );
      if (!seesNamespace(caller, ledger.namespace)) continue;
      for (const model of new Set(spells.map((device) => device.model))) {
        const devices = spells.filter((device) => device.model === model);
        const wastedDeviceHours = devices.reduce((sum, { idleSpellHeldMs }) => sum + idleSpellHeldMs, 0) / HOUR_MS;
        const { name, jobId, namespace, owner, group } = ledger;
        holders.push({
          ...{ node: record.name, pool: pool.name, name, jobId, namespace, owner, group, model, wastedDeviceHours },
          allocationId: own[0]!.holder.sample?.id ?? '',
          deviceIds: devices.map(({ id }) => id),
          idleSeconds: Math.max(...devices.map(({ idleSpellMs }) => idleSpellMs)) / 1000,
          wastedCost: scaleKnown(wastedDeviceHours, priceAt(prices, model, context.now())),
        });
      }
    }
  }
  holders.sort((a, b) => b.wastedDeviceHours - a.wastedDeviceHours);
  return {
    holders,
    wastedDeviceHours: holders.reduce((sum, holder) => sum + holder.wastedDeviceHours, 0),
    wastedCost: holders.map((holder) => holder.wastedCost).reduce(addKnown, undefined),
    coverage: await coverageOf(context, pools),
  };
}
