import type { FastifyRequest } from 'fastify';
import type { Context } from '../../core/context.js';
import type { Access, Caller } from '../../core/permissions.js';
import type { Route } from '../../core/route.js';
import type { PoolRecord } from '../../store/pools.js';
import { listNodes } from './nodes.js';
import { poolMonitorRoute } from './pool-monitor.js';
import { listPools, poolStatistics, runtimeMetrics, showPool } from './pools.js';
import { modelArtsRoute, poolOfPath, poolsOfPath } from './route.js';
import { listWorkloads, workloadStatistics } from './workloads.js';

type Answer<Subject> = (subject: Subject, request: FastifyRequest, caller: Caller) => object | Promise<object>;

export function modelArtsRoutes(context: Context): Route[] {
  const ofProject = (path: string, answer: Answer<PoolRecord[]>): Route =>
    modelArtsRoute(context, path, 'read-nodes', async (request, _reply, { caller }) =>
      answer(await poolsOfPath(context, request, caller), request, caller),
    );
  const ofPool = (path: string, access: Access, answer: Answer<PoolRecord>): Route =>
    modelArtsRoute(context, path, access, async (request, _reply, { caller }) =>
      answer(await poolOfPath(context, request, caller), request, caller),
    );
  return [
    poolMonitorRoute(context),
    ofProject('/pools', (pools, request) => listPools(context, pools, request)),
    ofProject('/statistics/pools', (pools, request) => poolStatistics(context, pools, request)),
    ofProject('/metrics/runtime/pools', (pools) => runtimeMetrics(context, pools)),
    ofPool('/pools/:pool', 'read-nodes', (pool) => showPool(context, pool)),
    ofPool('/pools/:pool/nodes', 'read-nodes', (pool, request) => listNodes(context, pool, request)),
    ofPool('/pools/:pool/workloads', 'read-jobs', (pool, request, caller) =>
      listWorkloads(context, caller, pool, request),
    ),
    ofPool('/statistics/pools/:pool/workloads', 'read-jobs', (pool, _request, caller) =>
      workloadStatistics(context, caller, pool),
    ),
  ];
}
