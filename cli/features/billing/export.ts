import type { Command } from 'commander';
import { counted } from '../../../common/formats/quantities.js';
import { type Format, FORMATS, formatCsv, formatJson } from '../../../common/output.js';
import { type AllocationRecord, JobServiceDefinition } from '../../../proto/generated/poolstat/v1/jobs.js';
import type { Coverage } from '../../../proto/generated/poolstat/v1/usage.js';
import { clientCommand, rangeFlags, rangeOf } from '../../frame/command.js';
import { choiceFlag } from '../../frame/filters.js';
import { type Column, csvOf, linesOf, tableOf } from '../../render/columns.js';
import { startProgress } from '../../render/progress.js';
import { describeCoverage, write } from '../../render/view.js';
import { recordColumns } from '../jobs/views.js';

/** Turns batches into text as they come. Only a table holds its rows back, to align them. */
interface Encoder {
  start(coverage: Coverage | undefined): string;
  batch(records: AllocationRecord[], isFirst: boolean): string;
  end(): string;
}

function encoderOf(format: Format, columns: Column<AllocationRecord>[]): Encoder {
  if (format === 'csv') {
    return {
      start: () => formatCsv(csvOf([], columns)),
      batch: (records) => formatCsv(csvOf(records, columns).slice(1)),
      end: () => '',
    };
  }
  if (format === 'json') {
    const line = (data: unknown): string => formatJson(data, 0).trimEnd();
    return {
      start: (coverage) => `{"coverage":${line(coverage)},"allocations":[`,
      batch: (records, isFirst) => `${isFirst ? '' : ','}\n${records.map(line).join(',\n')}`,
      end: () => '\n]}\n',
    };
  }
  const batches: AllocationRecord[][] = [];
  return {
    start: () => '',
    batch: (records) => (batches.push(records), ''),
    end: () => tableOf(batches.flat(), columns),
  };
}

export function command(): Command {
  return clientCommand({
    usage: 'export',
    description: "Stream the ledger's record of every allocation that ran in a time range, with its whole totals.",
    flags: { ...rangeFlags('24h'), format: choiceFlag('FORMAT', 'what to write', FORMATS, 'csv') },
    async run(context) {
      const { client, settings, zone } = context;
      const request = { ...rangeOf(context), pool: settings.pool };
      const encoder = encoderOf(settings.format, recordColumns(zone));
      // On a terminal the rows themselves show the progress.
      const progress = process.stdout.isTTY && settings.format !== 'table' ? undefined : startProgress();
      let count = 0;
      let coverage: Coverage | undefined;
      const notes: string[] = [];
      try {
        for await (const batch of client.stream(JobServiceDefinition, 'exportAllocations', request)) {
          coverage = batch.coverage;
          if (batch.allocations.length > 0)
            await write((count === 0 ? encoder.start(coverage) : '') + encoder.batch(batch.allocations, count === 0));
          notes.push(...batch.notes);
          count += batch.allocations.length;
          progress?.update(`Exporting: ${Math.floor(batch.progress * 100)}%, ${counted(count, 'allocation')}`);
        }
      } finally {
        progress?.clear();
      }
      await write((count === 0 ? encoder.start(coverage) : '') + encoder.end());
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
