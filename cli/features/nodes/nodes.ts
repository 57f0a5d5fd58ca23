import type { Command } from 'commander';
import { asText, optional, toggle } from '../../../common/setting-types.js';
import { NodeServiceDefinition } from '../../../proto/generated/poolstat/v1/nodes.js';
import { momentOf, timeFlag, viewCommand } from '../../frame/command.js';
import { choiceFlag } from '../../frame/filters.js';
import { csvOf, linesOf } from '../../render/columns.js';
import { listView } from '../../render/view.js';
import { NODE_COLUMNS, unmeasuredNotes } from './views.js';

function stateCommand(name: string, state: string, outcome: string, description: string): Command {
  return viewCommand({
    usage: `${name} <NODE>`,
    description,
    flags: { reason: optional('TEXT', 'why, for the record', asText) },
    async view({ client, args: [node], settings: { reason } }) {
      const response = await client.call(NodeServiceDefinition, 'setNodeState', { node, state, reason });
      return {
        json: response,
        table: () => linesOf([`${response.node!.name} is ${outcome}.`]),
        csv: () => csvOf([response.node!], NODE_COLUMNS),
      };
    },
  });
}

export function command(): Command {
  return viewCommand({
    usage: 'nodes',
    description: 'List the nodes, each with what is reserved, what its allocations use and what the whole host uses.',
    flags: {
      at: timeFlag('the totals at a past time, such as 03:12 or yesterday'),
      status: choiceFlag('STATUS', 'only nodes that are', ['ready', 'late', 'down']),
      all: toggle('include retired nodes'),
    },
    watchable: true,
    async view({ client, settings: { pool, at, status, all }, zone }) {
      const atMs = momentOf(at, zone);
      const response = await client.list(
        NodeServiceDefinition,
        'listNodes',
        { pool, atMs, includeRetired: all },
        'nodes',
      );
      const nodes = response.nodes.filter((node) => !status || node.status === status);
      const empty = status || at ? 'No node matches.' : 'No nodes yet. Start poolstat-agent on a host.';
      return { ...listView({ ...response, nodes }, nodes, NODE_COLUMNS, empty), notes: unmeasuredNotes(nodes) };
    },
  })
    .addCommand(
      stateCommand(
        'maintenance',
        'maintenance',
        'in maintenance',
        'Stop counting a node as missing, and its devices as free.',
      ),
    )
    .addCommand(
      stateCommand(
        'retire',
        'retired',
        'retired',
        'Take a node out of its pool and revoke its key. Its history stays.',
      ),
    )
    .addCommand(stateCommand('activate', 'active', 'active', 'End maintenance or retirement.'));
}
