import type { Command } from 'commander';
import { invalid, quote } from '../../../common/errors.js';
import { formatTime } from '../../../common/formats/time-zone.js';
import { usageCsv } from '../../../common/formats/usage-csv.js';
import { list } from '../../../common/setting-types.js';
import { LedgerServiceDefinition, type UsageRow } from '../../../proto/generated/poolstat/v1/ledger.js';
import { rangeFlags, rangeOf, viewCommand } from '../../frame/command.js';
import { choiceFlag, filterFlags } from '../../frame/filters.js';
import { parseAmount } from '../../frame/numbers.js';
import { type Column, linesOf, numberColumn, showMoney, tableOf } from '../../render/columns.js';
import { ledgerColumns } from '../jobs/views.js';

function parsePrice(text: string): [model: string, perDeviceHour: number] {
  const match = /^(.*\S)\s*=([^=]*)$/.exec(text.trim());
  if (!match) throw invalid(`${quote(text)} is not MODEL=PRICE, such as H100=2.50`);
  return [match[1]!, parseAmount(match[2]!)];
}

function usageColumns(by: string, total: UsageRow | undefined): Column<UsageRow>[] {
  const ifPriced = (title: string): string | undefined => (total?.cost === undefined ? undefined : title);
  return [
    {
      title: by.toUpperCase(),
      name: 'key',
      value: (row) => row.key,
      text: (row) => (row === total ? '(total)' : row.key || '(none)'),
    },
    ...ledgerColumns<UsageRow>((row) => row, 'full'),
    numberColumn(ifPriced('COST'), 'cost', (row) => row.cost, showMoney),
    numberColumn(ifPriced('IDLE COST'), 'idleCost', (row) => row.idleCost, showMoney),
    numberColumn(
      total?.unpricedDeviceHours ? ifPriced('UNPRICED-H') : undefined,
      'unpricedDeviceHours',
      (row) => row.unpricedDeviceHours,
    ),
  ];
}

export function command(): Command {
  const { owner, group, namespace } = filterFlags;
  return viewCommand({
    usage: 'usage',
    description: 'Total the ledger: device-hours held, busy and idle, core-hours, memory, energy and cost.',
    flags: {
      by: choiceFlag('KEY', 'one row for each', ['owner', 'group', 'namespace', 'model', 'pool', 'day'], 'owner'),
      ...rangeFlags('30d'),
      price: list(
        'MODEL=PRICE',
        "the price of a device-hour for this answer only, in place of the model's stored price",
        parsePrice,
      ),
      owner,
      group,
      namespace,
    },
    async view(context) {
      const { client, settings, zone } = context;
      const { by, pool, owner, group, namespace } = settings;
      const timeZone = zone.name();
      const prices = Object.fromEntries(settings.price);
      const request = { ...rangeOf(context), by, pool, owner, group, namespace, timeZone, prices };
      const response = await client.call(LedgerServiceDefinition, 'getUsage', request);
      const { rows, total, sinceMs, untilMs, notes, coverage } = response;
      const columns = usageColumns(by, total);
      return {
        json: response,
        table: () =>
          rows.length === 0
            ? linesOf(['Nothing was used in this range.'])
            : tableOf(total ? [...rows, total] : rows, columns),
        csv: () => usageCsv(rows),
        coverage,
        notes: [`From ${formatTime(sinceMs, zone)} up to ${formatTime(untilMs, zone)}, ${timeZone}.`, ...notes],
      };
    },
  });
}
