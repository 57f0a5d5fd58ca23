import type { Command } from 'commander';
import { PoolstatError } from '../../../common/errors.js';
import { AllocationServiceDefinition } from '../../../proto/generated/poolstat/v1/allocations.js';
import { type Context, viewCommand } from '../../frame/command.js';
import { csvOf } from '../../render/columns.js';
import type { View } from '../../render/view.js';
import { describeRecord, recordColumns } from '../jobs/views.js';
import { allocationColumns, describeAllocation } from './views.js';

async function runningView({ client, args: [id], settings: { pool }, zone }: Context): Promise<View> {
  const response = await client.call(AllocationServiceDefinition, 'getAllocation', { id, pool });
  return {
    json: response,
    table: () => describeAllocation(response.allocation!, zone),
    csv: () => csvOf([response.allocation!], allocationColumns(zone)),
    coverage: response.coverage,
  };
}

async function ledgerView({ client, args: [id], settings: { pool }, zone }: Context): Promise<View> {
  const { HistoryServiceDefinition } = await import('../../../proto/generated/poolstat/v1/history.js');
  const response = await client.call(HistoryServiceDefinition, 'getAllocationHistory', { id, pool });
  return {
    json: response,
    table: () => describeRecord(response.allocation!, zone),
    csv: () => csvOf([response.allocation!], recordColumns(zone)),
    coverage: response.coverage,
    notes: ["It is not running now; this is the ledger's record.", ...(response.allocation?.totals?.notes ?? [])],
  };
}

export function command(): Command {
  return viewCommand({
    usage: 'alloc <ALLOCATION>',
    description:
      "Show one allocation with its tasks, or the ledger's record of a finished one. A unique prefix of its id will do.",
    watchable: true,
    view: (context) =>
      runningView(context).catch((error: unknown) => {
        if (error instanceof PoolstatError && error.code === 'not-found') return ledgerView(context);
        throw error;
      }),
  });
}
