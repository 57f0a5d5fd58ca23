import type { Command } from 'commander';
import { counted } from '../../../common/formats/quantities.js';
import { asInteger, value } from '../../../common/setting-types.js';
import { DeviceServiceDefinition, type FreeDevices } from '../../../proto/generated/poolstat/v1/devices.js';
import { viewCommand } from '../../frame/command.js';
import { filterFlags } from '../../frame/filters.js';
import { type Column, textColumn } from '../../render/columns.js';
import { listView } from '../../render/view.js';

const COLUMNS: Column<FreeDevices>[] = [
  textColumn('NODE', 'node', (free) => free.node),
  textColumn('POOL', 'pool', (free) => free.pool),
  textColumn('MODEL', 'model', (free) => free.model),
  textColumn('FREE', 'count', (free) => free.count),
  textColumn('INDEXES', 'indexes', (free) => free.indexes.join(',')),
];

export function command(): Command {
  return viewCommand({
    usage: 'free',
    description: 'Find the nodes that have enough healthy, free devices of one model, the tightest fit first.',
    flags: { count: value('N', 'how many are needed on one node', '1', asInteger(1, 1024)), model: filterFlags.model },
    watchable: true,
    async view({ client, settings: { pool, count, model } }) {
      const response = await client.call(DeviceServiceDefinition, 'findFreeDevices', { pool, count, model });
      const noun = `healthy, free ${model ? `${model} ` : ''}device`;
      return {
        ...listView(response, response.nodes, COLUMNS, `No node has ${counted(count, noun)}.`),
        notes: [`All nodes together have ${counted(response.totalFree, noun)}.`],
      };
    },
  });
}
