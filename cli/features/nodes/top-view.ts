import type { RankedNode } from '../../../proto/generated/poolstat/v1/nodes.js';
import { paint } from '../../render/colour.js';
import {
  type Column,
  numberColumn,
  showBytes,
  shown,
  showNumber,
  showPercent,
  statusColumn,
  textColumn,
} from '../../render/columns.js';
import { shortId } from '../../render/words.js';
import { describeStatus } from './views.js';

export const SORTS = ['memory', 'cpu', 'disk', 'devices', 'name'] as const;
export type Sort = (typeof SORTS)[number];

function describeLargest({ largestUser, allocations }: RankedNode): string | undefined {
  if (!largestUser) return undefined;
  const { cpuCores, memoryBytes } = largestUser.used ?? {};
  const amount = cpuCores === undefined ? shown(memoryBytes, showBytes) : `${showNumber(cpuCores)} cores`;
  const largest = allocations.find(({ id }) => id === largestUser.allocationId);
  if (!largest) return `${amount} outside allocations`;
  return `${amount} by ${largest.name || shortId(largest.id)}${largest.owner ? ` (${largest.owner})` : ''}`;
}

export function topColumns(sort: Sort): Column<RankedNode>[] {
  const title = (key: Sort): string => key.toUpperCase() + (key === sort ? '*' : '');
  const gauge = (key: Sort, name: string, percent: (row: RankedNode) => number | undefined): Column<RankedNode> =>
    numberColumn(title(key), name, percent, showPercent);
  const alarming: typeof gauge = (key, name, percent) => ({
    ...gauge(key, name, percent),
    paint: (text, { node, filling }) =>
      paint(node!.nearlyFull.includes(key) ? 'red' : filling.includes(key) ? 'yellow' : undefined, text),
  });
  return [
    textColumn(title('name'), 'name', ({ node }) => node!.name),
    statusColumn('STATUS', 'status', ({ node }) => describeStatus(node!)),
    gauge('cpu', 'cpuPercent', (row) => row.cpuPercent),
    alarming('memory', 'memoryPercent', (row) => row.memoryPercent),
    alarming('disk', 'fullestDiskPercent', ({ node }) => node!.fullestDiskPercent),
    gauge('devices', 'devicesAllocatedPercent', (row) => row.devicesAllocatedPercent),
    textColumn('ALLOCS', 'allocationCount', ({ node }) => node!.allocationCount),
    textColumn(sort === 'cpu' ? 'MOST CPU' : 'MOST MEMORY', 'largestUser', describeLargest),
  ];
}
