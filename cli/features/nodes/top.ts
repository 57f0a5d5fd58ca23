import { emitKeypressEvents, type Key } from 'node:readline';
import type { Command } from 'commander';
import { asInteger, toggle, value } from '../../../common/setting-types.js';
import {
  type GetNodeResponse,
  type ListNodesResponse,
  type Node,
  NodeServiceDefinition,
} from '../../../proto/generated/poolstat/v1/nodes.js';
import type { Client } from '../../frame/client.js';
import { clientCommand, type Context, everyFlag } from '../../frame/command.js';
import { choiceFlag } from '../../frame/filters.js';
import { poll } from '../../frame/watch.js';
import { paint } from '../../render/colour.js';
import { tableOf, tableSection } from '../../render/columns.js';
import { isInteractive, openScreen, terminalSize } from '../../render/screen.js';
import { describeCoverage, listView, printView } from '../../render/view.js';
import { allocationColumns } from '../allocations/views.js';
import { type Sort, sortAllocations, sortNodes, SORTS, topColumns } from './top-view.js';
import { FILESYSTEM_COLUMNS } from './views.js';

const flags = {
  sort: choiceFlag('KEY', 'the fullest first, by', SORTS, 'memory'),
  once: toggle('print one answer and exit, as in a pipe'),
  limit: value('N', 'how many nodes one answer lists', '20', asInteger(1, 1000)),
  everyMs: everyFlag,
};

const SORT_KEYS = new Map<string, Sort>([
  ['m', 'memory'],
  ['c', 'cpu'],
  ['d', 'disk'],
  ['g', 'devices'],
  ['n', 'name'],
]);
const KEY_HELP = 'sort: m memory, c cpu, d disk, g devices, n name, r reverse | ↑↓ select | q quit';
const DETAIL_ROWS = 5;
/** The keys, the headings, the chosen node's details and the footer. */
const FIXED_LINES = DETAIL_ROWS + 7;

function listNodes({ client, settings: { pool } }: Context<typeof flags>): Promise<ListNodesResponse> {
  return client.list(NodeServiceDefinition, 'listNodes', { pool }, 'nodes');
}

async function detailsOf(client: Client, nodes: Node[]): Promise<Map<string, GetNodeResponse>> {
  const details = new Map<string, GetNodeResponse>();
  // One at a time, to stay within a key's request rate.
  for (const { name } of nodes) details.set(name, await client.call(NodeServiceDefinition, 'getNode', { node: name }));
  return details;
}

async function printOnce(context: Context<typeof flags>): Promise<void> {
  const { sort, limit, format } = context.settings;
  const { nodes: all, coverage } = await listNodes(context);
  const nodes = sortNodes(all, sort, false).slice(0, limit);
  const details = await detailsOf(context.client, nodes);
  const allocations = [...details.values()].flatMap((detail) => sortAllocations(detail.allocations, sort));
  const response = { nodes, allocations, coverage };
  const notes =
    nodes.length < all.length ? [`The first ${nodes.length} of ${all.length} nodes; --limit lists more.`] : [];
  printView({ ...listView(response, nodes, topColumns(sort, details), 'No nodes yet.'), notes }, format, context.zone);
}

async function runLive(context: Context<typeof flags>): Promise<void> {
  const { client, settings, zone } = context;
  const state = { sort: settings.sort, reverse: false, cursor: 0, outage: '' };
  let list = await listNodes(context);
  let details = new Map<string, GetNodeResponse>();

  const pageSize = (): number => Math.max(1, terminalSize().rows - FIXED_LINES);
  const page = (): { nodes: Node[]; chosen: Node | undefined } => {
    const sorted = sortNodes(list.nodes, state.sort, state.reverse);
    state.cursor = Math.max(0, Math.min(state.cursor, sorted.length - 1));
    const first = state.cursor - (state.cursor % pageSize());
    return { nodes: sorted.slice(first, first + pageSize()), chosen: sorted[state.cursor] };
  };
  const describeChosen = (node: Node): string => {
    const { host, allocations = [] } = details.get(node.name) ?? {};
    if (state.sort === 'disk')
      return tableSection(
        `Filesystems of ${node.name}`,
        host?.filesystems.slice(0, DETAIL_ROWS) ?? [],
        FILESYSTEM_COLUMNS,
      );
    const columns = allocationColumns(zone).filter(({ name }) => name !== 'node' && name !== 'started');
    return tableSection(
      `Largest allocations of ${node.name}`,
      sortAllocations(allocations, state.sort).slice(0, DETAIL_ROWS),
      columns,
    );
  };
  const screen = openScreen();
  const draw = (): void => {
    const { nodes, chosen } = page();
    const marker = { title: ' ', value: (node: Node) => (node === chosen ? '>' : ' ') };
    const heading = state.outage ? paint('red', state.outage) : paint('inverse', KEY_HELP);
    const table = tableOf(nodes, [marker, ...topColumns(state.sort, details)]);
    const footer = list.coverage ? describeCoverage(list.coverage, zone) : '';
    screen.draw(`${heading}\n${table}${chosen ? describeChosen(chosen) : ''}\n${paint('dim', footer)}`);
  };

  emitKeypressEvents(process.stdin);
  process.stdin.setRawMode(true).on('keypress', (_text: string, { name = '', ctrl }: Key) => {
    if (name === 'q' || (ctrl && name === 'c')) process.exit();
    const moves = new Map([
      ['up', -1],
      ['k', -1],
      ['down', 1],
      ['j', 1],
      ['pageup', -pageSize()],
      ['pagedown', pageSize()],
    ]);
    const sort = SORT_KEYS.get(name);
    if (sort) Object.assign(state, { sort, reverse: false, cursor: 0 });
    else if (name === 'r') state.reverse = !state.reverse;
    else state.cursor += moves.get(name) ?? 0;
    draw();
  });

  const refresh = async (): Promise<void> => {
    list = await listNodes(context);
    details = await detailsOf(client, page().nodes);
    state.outage = '';
  };
  details = await detailsOf(client, page().nodes);
  draw();
  await poll(refresh, settings.everyMs, draw, (message) => {
    state.outage = message;
    draw();
  });
}

export function command(): Command {
  return clientCommand({
    usage: 'top',
    description: 'Watch which nodes are running out of memory, CPU or disk, and who uses most on each.',
    flags,
    run(context) {
      const live =
        isInteractive() && process.stdin.isTTY && context.settings.format === 'table' && !context.settings.once;
      return live ? runLive(context) : printOnce(context);
    },
  });
}
