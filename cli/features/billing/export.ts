import type { Command } from 'commander';
import { PoolstatError } from '../../../common/errors.js';
import { counted } from '../../../common/formats/quantities.js';
import { type Format, FORMATS, formatCsv, formatJson } from '../../../common/output.js';
import { type AllocationRecord, JobServiceDefinition } from '../../../proto/generated/poolstat/v1/jobs.js';
import { PoolServiceDefinition } from '../../../proto/generated/poolstat/v1/pools.js';
import type { Coverage } from '../../../proto/generated/poolstat/v1/usage.js';
import type { Client } from '../../frame/client.js';
import { clientCommand, rangeFlags, rangeOf } from '../../frame/command.js';
import { choiceFlag } from '../../frame/filters.js';
import { type Column, csvOf, linesOf, tableOf } from '../../render/columns.js';
import { coverageOfPools } from '../../render/coverage.js';
import { startProgress } from '../../render/progress.js';
import { describeCoverage, write } from '../../render/view.js';
import { recordColumns } from '../jobs/views.js';

/** Turns batches into text as they come. Only a table holds its rows back, to align them. */
interface Encoder {
  start: string;
  batch(records: AllocationRecord[], isFirst: boolean): string;
  end(): string;
}

function encoderOf(format: Format, columns: Column<AllocationRecord>[], coverage: Coverage | undefined): Encoder {
  if (format === 'csv') {
    return {
      start: formatCsv(csvOf([], columns)),
      batch: (records) => formatCsv(csvOf(records, columns).slice(1)),
      end: () => '',
    };
  }
  if (format === 'json') {
    const line = (data: unknown): string => formatJson(data, 0).trimEnd();
    return {
      start: `{"coverage":${line(coverage)},"allocations":[`,
      batch: (records, isFirst) => `${isFirst ? '' : ','}\n${records.map(line).join(',\n')}`,
      end: () => '\n]}\n',
    };
  }
  const batches: AllocationRecord[][] = [];
  return { start: '', batch: (records) => (batches.push(records), ''), end: () => tableOf(batches.flat(), columns) };
}

/** The stream carries no coverage. A key that may read jobs but not pools goes without. */
async function coverageOf(client: Client, pool: string | undefined): Promise<Coverage | undefined> {
  try {
    const { pools } = await client.call(PoolServiceDefinition, 'listPools', {});
    return coverageOfPools(pools.filter(({ name, uuid }) => !pool || pool === name || pool === uuid));
  } catch (error) {
    if (error instanceof PoolstatError && error.code === 'denied') return undefined;
    throw error;
  }
}

export function command(): Command {
  return clientCommand({
    usage: 'export',
    description: "Stream the ledger's record of every allocation that ran in a time range, with its whole totals.",
    flags: { ...rangeFlags('24h'), format: choiceFlag('FORMAT', 'what to write', FORMATS, 'csv') },
    async run(context) {
      const { client, settings, zone } = context;
      const request = { ...rangeOf(context), pool: settings.pool };
      const coverage = await coverageOf(client, settings.pool);
      const encoder = encoderOf(settings.format, recordColumns(zone), coverage);
      // On a terminal the rows themselves show the progress.
      const progress = process.stdout.isTTY && settings.format !== 'table' ? undefined : startProgress();
      let count = 0;
      const notes: string[] = [];
      try {
        for await (const batch of client.stream(JobServiceDefinition, 'exportAllocations', request)) {
          if (batch.allocations.length > 0)
            await write((count === 0 ? encoder.start : '') + encoder.batch(batch.allocations, count === 0));
          notes.push(...batch.notes);
          count += batch.allocations.length;
          progress?.update(`Exporting: ${Math.floor(batch.progress * 100)}%, ${counted(count, 'allocation')}`);
        }
      } finally {
        progress?.clear();
      }
      await write((count === 0 ? encoder.start : '') + encoder.end());
      process.stderr.write(
        linesOf([
          `Exported ${counted(count, 'allocation')}.`,
          ...notes,
          ...(coverage ? [describeCoverage(coverage, zone)] : []),
        ]),
      );
    },
  });
}
