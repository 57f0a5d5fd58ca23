import { AllocationServiceDefinition } from '../../proto/generated/poolstat/v1/allocations.js';
import { DeviceServiceDefinition } from '../../proto/generated/poolstat/v1/devices.js';
import { EventServiceDefinition } from '../../proto/generated/poolstat/v1/events.js';
import { HistoryServiceDefinition } from '../../proto/generated/poolstat/v1/history.js';
import { JobServiceDefinition } from '../../proto/generated/poolstat/v1/jobs.js';
import { LedgerServiceDefinition } from '../../proto/generated/poolstat/v1/ledger.js';
import { NodeServiceDefinition } from '../../proto/generated/poolstat/v1/nodes.js';
import { PoolServiceDefinition } from '../../proto/generated/poolstat/v1/pools.js';
import { StatusServiceDefinition } from '../../proto/generated/poolstat/v1/status.js';
import type { Context } from '../core/context.js';
import type { Access } from '../core/permissions.js';
import { type Call, defineService, type Service, type StreamHandler, type UnaryHandler } from '../core/service.js';
import { getAllocation, listAllocations } from './allocations/allocations.js';
import { listPrices, setPrice } from './billing/prices.js';
import { getUsage } from './billing/usage.js';
import { findFreeDevices, getDeviceMap, getHealth, listDevices, listOrphans } from './devices/devices.js';
import { listIdleHolders } from './devices/idle.js';
import { listEvents } from './events/events.js';
import { getAllocationHistory, getNodeHistory, getTimeline } from './history/history.js';
import { exportAllocations, getJob, listJobs } from './jobs/jobs.js';
import { getNode, listNodes, setNodeState, watchNodes } from './nodes/nodes.js';
import { getPoolHistory, monitorPool } from './pools/monitor.js';
import { createPool, deletePool, getPool, listPools, updatePool } from './pools/pools.js';
import { getStatus } from './status/status.js';

type Query<Request, Result> = (context: Context, request: Request, call: Call) => Result;

/** The operator's API over nodes, allocations, devices and their history. */
export function queryServices(context: Context): Service[] {
  const unary = <Request, Response>(
    access: Access,
    query: Query<Request, Promise<Response>>,
  ): UnaryHandler<Request, Response> => ({
    access,
    unary: (request, call) => query(context, request, call),
  });
  const stream = <Request, Response>(
    access: Access,
    query: Query<Request, AsyncIterable<Response>>,
  ): StreamHandler<Request, Response> => ({
    access,
    stream: (request, call) => query(context, request, call),
  });
  return [
    defineService(PoolServiceDefinition, {
      listPools: unary('read-nodes', listPools),
      getPool: unary('read-nodes', getPool),
      createPool: unary('admin', createPool),
      updatePool: unary('admin', updatePool),
      deletePool: unary('admin', deletePool),
      monitorPool: unary('read-nodes', monitorPool),
      getPoolHistory: unary('read-nodes', getPoolHistory),
    }),
    defineService(NodeServiceDefinition, {
      listNodes: unary('read-nodes', listNodes),
      getNode: unary('read-nodes', getNode),
      watchNodes: stream('read-nodes', watchNodes),
      setNodeState: unary('admin', setNodeState),
    }),
    defineService(AllocationServiceDefinition, {
      listAllocations: unary('read-jobs', listAllocations),
      getAllocation: unary('read-jobs', getAllocation),
    }),
    defineService(DeviceServiceDefinition, {
      listDevices: unary('read-nodes', listDevices),
      getDeviceMap: unary('read-nodes', getDeviceMap),
      getHealth: unary('read-nodes', getHealth),
      listOrphans: unary('read-all', listOrphans),
      findFreeDevices: unary('read-nodes', findFreeDevices),
      listIdleHolders: unary('read-jobs', listIdleHolders),
    }),
    defineService(EventServiceDefinition, { listEvents: unary('read-nodes', listEvents) }),
    defineService(HistoryServiceDefinition, {
      getNodeHistory: unary('read-nodes', getNodeHistory),
      getAllocationHistory: unary('read-jobs', getAllocationHistory),
      getTimeline: unary('read-nodes', getTimeline),
    }),
    defineService(JobServiceDefinition, {
      listJobs: unary('read-jobs', listJobs),
      getJob: unary('read-jobs', getJob),
      exportAllocations: stream('read-jobs', exportAllocations),
    }),
    defineService(LedgerServiceDefinition, {
      getUsage: unary('read-jobs', getUsage),
      listPrices: unary('read-jobs', listPrices),
      setPrice: unary('admin', setPrice),
    }),
    defineService(StatusServiceDefinition, { getStatus: unary('read-nodes', getStatus) }),
  ];
}
