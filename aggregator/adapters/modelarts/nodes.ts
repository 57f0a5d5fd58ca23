import type { FastifyRequest } from 'fastify';
import { invalid } from '../../../common/errors.js';
import type { Resources } from '../../../proto/generated/poolstat/v1/report.js';
import type { Context } from '../../core/context.js';
import { MAX_PAGE_SIZE, pageOf, readPage } from '../../core/paging.js';
import { queryParameter } from '../../core/route.js';
import { nodesOf } from '../../core/scope.js';
import { formatTime } from '../../features/groups/formats.js';
import { type CurrentNode, currentNodes } from '../../features/nodes/current.js';
import type { PoolRecord } from '../../store/pools.js';
import { countParameter } from './parameters.js';
import { DeviceAmounts, flavorOf, resourceNameOf, toQuantities } from './quantities.js';

/** Poolstat knows of no availability zones. */
export const ZONE = 'default';

export function phaseOf({
  record,
  status,
  lastReportMs,
}: CurrentNode): 'Available' | 'Creating' | 'Abnormal' | 'Checking' {
  if (record.state === 'maintenance') return 'Checking';
  if (status === 'ready') return 'Available';
  return lastReportMs === undefined && status === 'late' ? 'Creating' : 'Abnormal';
}

export function hostResources({ attribution: { host } }: CurrentNode): Resources {
  return { cpuCores: host.cpuTotalCores, memoryBytes: host.memoryTotalBytes };
}

/** What the scheduler may hand out; the whole host when none says. */
export function schedulableResources(node: CurrentNode): Resources {
  const [given, whole] = [node.facts.scheduling?.schedulable, hostResources(node)];
  return { cpuCores: given?.cpuCores ?? whole.cpuCores, memoryBytes: given?.memoryBytes ?? whole.memoryBytes };
}

function renderNode(node: CurrentNode): object {
  const { record, attribution, facts } = node;
  const takesWork = phaseOf(node) === 'Available' && !facts.scheduling?.unschedulableReason;
  const [all, free] = [new DeviceAmounts(), new DeviceAmounts()];
  for (const device of attribution.devices) {
    all.add(resourceNameOf(device.facts), 1);
    free.add(resourceNameOf(device.facts), Number(takesWork && device.state === 'free'));
  }
  const unreserved = (key: keyof Resources): number | undefined => {
    const amount = schedulableResources(node)[key];
    return amount && (takesWork ? Math.max(0, amount - (attribution.reserved[key] ?? 0)) : 0);
  };
  return {
    kind: 'Node',
    apiVersion: 'v2',
    metadata: { name: record.name, creationTimestamp: formatTime(record.createdMs) },
    spec: { flavor: flavorOf(attribution) },
    status: {
      phase: phaseOf(node),
      az: ZONE,
      privateIp: facts.host?.address ?? '',
      resources: toQuantities(hostResources(node), all),
      availableResources: toQuantities(
        { cpuCores: unreserved('cpuCores'), memoryBytes: unreserved('memoryBytes') },
        free,
      ),
    },
  };
}

export async function listNodes(context: Context, pool: PoolRecord, request: FastifyRequest): Promise<object> {
  const paging = {
    pageSize: Math.min(countParameter(request, 'limit') || MAX_PAGE_SIZE, MAX_PAGE_SIZE),
    pageToken: queryParameter(request, 'continue'),
  };
  try {
    readPage(paging);
  } catch {
    throw invalid('continue must be the metadata.continue of an earlier answer');
  }
  const nodes = await nodesOf(context, [pool]);
  const { page, nextPageToken } = pageOf(nodes, paging, ({ record }) => record.name);
  const items: object[] = [];
  for await (const node of currentNodes(context, page)) items.push(renderNode(node));
  const remainingItemCount = nextPageToken ? nodes.length - 1 - nodes.indexOf(page.at(-1)!) : 0;
  return { kind: 'NodeList', apiVersion: 'v2', metadata: { continue: nextPageToken, remainingItemCount }, items };
}
