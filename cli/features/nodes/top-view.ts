import { percentOf } from '../../../common/units.js';
import type { Allocation } from '../../../proto/generated/poolstat/v1/allocations.js';
import type { GetNodeResponse, Node } from '../../../proto/generated/poolstat/v1/nodes.js';
import { paint } from '../../render/colour.js';
import {
  type Column,
  numberColumn,
  showBytes,
  showNumber,
  showPercent,
  statusColumn,
  textColumn,
} from '../../render/columns.js';
import { shortId } from '../../render/words.js';
import { describeStatus } from './views.js';

export const SORTS = ['memory', 'cpu', 'disk', 'devices', 'name'] as const;
export type Sort = (typeof SORTS)[number];

const FULLNESS: Record<Exclude<Sort, 'name'>, (node: Node) => number | undefined> = {
  memory: (node) => percentOf(node.hostUsed?.memoryBytes, node.capacity?.memoryBytes),
  cpu: (node) => percentOf(node.hostUsed?.cpuCores, node.capacity?.cpuCores),
  disk: (node) => node.fullestDiskPercent,
  devices: (node) => percentOf(node.devices?.allocated, node.devices?.total),
};

/** The fullest first. Unknown comes last in either direction. */
export function sortNodes(nodes: Node[], sort: Sort, reverse: boolean): Node[] {
  const byName = nodes.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  if (sort === 'name') return reverse ? byName.reverse() : byName;
  const rank = (node: Node): number => {
    const percent = FULLNESS[sort](node);
    return percent === undefined ? Number.MAX_VALUE : reverse ? percent : -percent;
  };
  return byName.sort((a, b) => rank(a) - rank(b));
}

/** Disk use is not measured by allocation, so only a sort by CPU ranks them by anything but memory. */
function resourceOf(sort: Sort): 'cpuCores' | 'memoryBytes' {
  return sort === 'cpu' ? 'cpuCores' : 'memoryBytes';
}

export function sortAllocations(allocations: Allocation[], sort: Sort): Allocation[] {
  const used = (allocation: Allocation): number => allocation.used?.[resourceOf(sort)] ?? -1;
  return allocations.toSorted((a, b) => used(b) - used(a));
}

/** The allocation that uses most, unless more is used outside all allocations. */
function describeLargest({ node, allocations }: GetNodeResponse, sort: Sort): string | undefined {
  const resource = resourceOf(sort);
  const show = (amount: number): string =>
    resource === 'cpuCores' ? `${showNumber(amount)} cores` : showBytes(amount);
  const [hostUsed, allocationsUsed] = [node?.hostUsed?.[resource], node?.allocationsUsed?.[resource]];
  const [largest] = sortAllocations(allocations, sort);
  const used = largest?.used?.[resource];
  const outside = hostUsed === undefined || allocationsUsed === undefined ? undefined : hostUsed - allocationsUsed;
  if (outside !== undefined && outside > (used ?? allocationsUsed!)) return `${show(outside)} outside allocations`;
  if (!largest || used === undefined) return undefined;
  return `${show(used)} by ${largest.name || shortId(largest.id)}${largest.owner ? ` (${largest.owner})` : ''}`;
}

export function topColumns(sort: Sort, details: Map<string, GetNodeResponse>): Column<Node>[] {
  const title = (key: Sort, text: string): string => (key === sort ? `${text}*` : text);
  const gauge = (key: keyof typeof FULLNESS, name: string): Column<Node> => ({
    ...numberColumn(title(key, key.toUpperCase()), name, FULLNESS[key], showPercent),
    paint: (text, node) => {
      const percent = key === 'memory' || key === 'disk' ? (FULLNESS[key](node) ?? 0) : 0;
      return paint(percent >= 90 ? 'red' : percent >= 80 ? 'yellow' : undefined, text);
    },
  });
  return [
    textColumn(title('name', 'NAME'), 'name', (node) => node.name),
    statusColumn('STATUS', 'status', describeStatus),
    gauge('cpu', 'cpuPercent'),
    gauge('memory', 'memoryPercent'),
    gauge('disk', 'fullestDiskPercent'),
    gauge('devices', 'devicesAllocatedPercent'),
    textColumn('ALLOCS', 'allocationCount', (node) => node.allocationCount),
    textColumn(sort === 'cpu' ? 'MOST CPU' : 'MOST MEMORY', 'largestUser', (node) => {
      const detail = details.get(node.name);
      return detail && describeLargest(detail, sort);
    }),
  ];
}
