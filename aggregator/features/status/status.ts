import { VERSION } from '../../../common/package-info.js';
import { DAY_MS, formatBytes, formatDuration } from '../../../common/units.js';
import { DeliveryCounts } from '../../../proto/generated/poolstat/v1/nodes.js';
import type { GetStatusResponse, StoreStatus } from '../../../proto/generated/poolstat/v1/status.js';
import type { Context } from '../../core/context.js';
import { nodesOf, poolsInScope } from '../../core/scope.js';
import type { Call } from '../../core/service.js';
import type { ServerInfo } from '../../store/server-info.js';
import { eventsIn } from '../events/events.js';
import { coverageOf } from '../nodes/coverage.js';
import { currentNodes } from '../nodes/current.js';
import { type NodeShape, projectPoolBytes } from './projection.js';
import { storeConcerns } from './store-health.js';

/** A report or two are always on their way. */
const USUAL_BACKLOG_REPORTS = 3;

export async function getStatus(context: Context, _request: unknown, { caller }: Call): Promise<GetStatusResponse> {
  const pools = await poolsInScope(context, caller, '');
  const delivery = DeliveryCounts.create();
  const agents = { spoolBytes: 0, backlogReports: 0, worstClockSkewSeconds: undefined as number | undefined };
  const named = { silent: [] as string[], behind: [] as string[], troubled: [] as string[] };
  let projectedBytes = 0;
  for (const pool of pools) {
    const shapes: NodeShape[] = [];
    for await (const { record, status, sample, delivery: own } of currentNodes(
      context,
      await nodesOf(context, [pool]),
    )) {
      shapes.push({
        intervalMs: record.intervalMs,
        devices: sample.devices.length,
        allocations: sample.allocations.length,
      });
      for (const key of ['accepted', 'refused', 'repeated', 'dropped'] as const) delivery[key] += own[key];
      if (status !== 'ready') {
        if (record.state === 'active') named.silent.push(record.name);
        continue;
      }
      const { spoolBytes = 0, backlogReports = 0, clockSkewSeconds: skew } = sample.agent ?? {};
      agents.spoolBytes += spoolBytes;
      agents.backlogReports += backlogReports;
      if (skew !== undefined && Math.abs(skew) >= Math.abs(agents.worstClockSkewSeconds ?? 0))
        agents.worstClockSkewSeconds = skew;
      if (backlogReports > USUAL_BACKLOG_REPORTS) named.behind.push(record.name);
      if (sample.problems.length > 0) named.troubled.push(record.name);
    }
    projectedBytes += projectPoolBytes(context.settings, pool.shards, shapes);
  }

  const lastDay = { sinceMs: context.now() - DAY_MS, untilMs: Infinity };
  const gaps = await eventsIn(context, caller, pools, lastDay, ({ kind }) => kind === 'reports-lost');
  const servers = await context.store.servers.info();
  const store = toStoreStatus(servers, projectedBytes);
  const coverage = await coverageOf(context, pools);
  const concerns = [
    ...(coverage.nodesExpected === 0 ? ['no node is reporting yet'] : []),
    ...about(named.silent, 'not reporting'),
    ...about(named.behind, 'still sending a backlog, so recent history is incomplete'),
    ...about(named.troubled, 'unable to read a source (see: poolstat health)'),
    ...about(
      [...new Set(gaps.map(({ node }) => node))],
      `missing reports that were lost or refused in the last ${formatDuration(DAY_MS)}`,
    ),
    ...[...storeConcerns(servers).values()].map(({ message }) => message),
  ];
  if (store.maxBytes !== undefined && projectedBytes > store.maxBytes) {
    concerns.push(
      `these nodes will need about ${formatBytes(projectedBytes)} at this retention, and Redis is limited to ${formatBytes(store.maxBytes)}`,
    );
  }
  return { trustworthy: concerns.length === 0, concerns, version: VERSION, delivery, ...agents, store, coverage };
}

function about(nodes: string[], what: string): string[] {
  if (nodes.length === 0) return [];
  const some = nodes.slice(0, 3).join(', ') + (nodes.length > 3 ? ` and ${nodes.length - 3} more` : '');
  return [`${some} ${nodes.length === 1 ? 'is' : 'are'} ${what}`];
}

function toStoreStatus(servers: ServerInfo[], projectedBytes: number): StoreStatus {
  const limited = servers.every(({ maxBytes }) => maxBytes !== undefined);
  return {
    version: [...new Set(servers.map(({ version }) => version))].join(', '),
    usedBytes: servers.reduce((sum, { usedBytes }) => sum + usedBytes, 0),
    maxBytes: limited ? servers.reduce((sum, { maxBytes = 0 }) => sum + maxBytes, 0) : undefined,
    projectedBytes,
    evictionPolicy: [...new Set(servers.map(({ evictionPolicy }) => evictionPolicy))].join(', '),
  };
}
