import type { Command } from 'commander';
import { asText, optional } from '../../../common/setting-types.js';
import { LedgerServiceDefinition, type Price } from '../../../proto/generated/poolstat/v1/ledger.js';
import { viewCommand } from '../../frame/command.js';
import { parseAmount } from '../../frame/numbers.js';
import { type Column, textColumn } from '../../render/columns.js';
import { listView, type View } from '../../render/view.js';

const COLUMNS: Column<Price>[] = [
  textColumn('MODEL', 'model', (price) => price.model),
  textColumn('A DEVICE-HOUR', 'perDeviceHour', (price) => price.perDeviceHour),
  textColumn('FROM (UTC)', 'startDate', (price) => price.startDate),
];

function pricesView(response: { prices: Price[] }): View {
  return listView(response, response.prices, COLUMNS, 'No prices yet. Set one: poolstat prices set H100 2.50');
}

export function command(): Command {
  const set = viewCommand({
    usage: 'set <MODEL> <PRICE>',
    description: "Set the price of a device-hour. MODEL is any part of a model's name. A past price cannot be changed.",
    flags: { from: optional('YYYY-MM-DD', 'the UTC date from which it applies (default: today)', asText) },
    async view({ client, args: [model, amount], settings: { from } }) {
      const price = {
        model,
        perDeviceHour: parseAmount(amount!),
        startDate: from ?? new Date().toISOString().slice(0, 10),
      };
      return pricesView(await client.call(LedgerServiceDefinition, 'setPrice', { price }));
    },
  });
  return viewCommand({
    usage: 'prices',
    description: 'List the prices of device-hours, by model and start date.',
    view: async ({ client }) => pricesView(await client.call(LedgerServiceDefinition, 'listPrices', {})),
  }).addCommand(set);
}
