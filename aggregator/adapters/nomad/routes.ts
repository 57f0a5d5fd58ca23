import { invalid, PoolstatError } from '../../../common/errors.js';
import type { Context } from '../../core/context.js';
import type { Caller } from '../../core/permissions.js';
import { HTTP_STATUS, pathParameter, queryParameter, type Route } from '../../core/route.js';
import { findNode, nodesInScope, type PlacedNode } from '../../core/scope.js';
import { getAllocation } from '../../features/allocations/allocations.js';
import { currentNode } from '../../features/nodes/current.js';
import { toNanoseconds, toNomadHostStats, toNomadUsage } from './shapes.js';

/** Nomad answers errors in plain text. */
const renderError: Route['renderError'] = ({ code, message }, reply) => {
  reply.code(HTTP_STATUS[code]).type('text/plain; charset=utf-8');
  return `${message}\n`;
};

/** Nomad's shapes have no room for an age, so old figures are not served at all. */
function silent(node: string, status: string): PoolstatError {
  return new PoolstatError('unavailable', `node ${node} is ${status}, so it has no current statistics`);
}

async function chooseNode(context: Context, caller: Caller, nodeId: string): Promise<PlacedNode> {
  if (nodeId !== '') return findNode(context, caller, nodeId);
  const { nodes } = await nodesInScope(context, caller, { pool: '' });
  if (nodes.length !== 1) throw invalid("node_id is required: a node's name or its Nomad node id");
  return nodes[0]!;
}

export function nomadRoutes(context: Context): Route[] {
  return [
    {
      method: 'GET',
      path: '/v1/client/stats',
      access: 'read-nodes',
      renderError,
      async handle(request, _reply, { caller }) {
        const node = await currentNode(context, await chooseNode(context, caller, queryParameter(request, 'node_id')));
        if (node.status !== 'ready') throw silent(node.record.name, node.status);
        return toNomadHostStats(node);
      },
    },
    {
      method: 'GET',
      path: '/v1/client/allocation/:id/stats',
      access: 'read-jobs',
      renderError,
      async handle(request, _reply, call) {
        const allocation = (await getAllocation(context, { id: pathParameter(request, 'id'), pool: '' }, call))
          .allocation!;
        const { resourceUsage, lastReportMs } = allocation;
        if (!resourceUsage) throw silent(allocation.node, allocation.nodeStatus);
        const Timestamp = toNanoseconds(lastReportMs);
        // A container has no tasks, and Nomad's clients expect at least one.
        const tasks =
          allocation.tasks.length > 0 ? allocation.tasks : [{ name: allocation.name || allocation.id, resourceUsage }];
        const entries = tasks.map((task): [string, unknown] => [
          task.name,
          { ResourceUsage: toNomadUsage(task.resourceUsage!, lastReportMs), Timestamp, Pids: undefined },
        ]);
        return {
          ResourceUsage: toNomadUsage(resourceUsage, lastReportMs),
          Tasks: Object.fromEntries(entries),
          Timestamp,
        };
      },
    },
  ];
}
