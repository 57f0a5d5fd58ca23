import { oneOf } from '../../../common/errors.js';
import type { Context } from '../../core/context.js';
import { queryParameter, type Route } from '../../core/route.js';
import { type MonitorReading, readMonitor } from '../../features/pools/monitor.js';
import { MONITOR_METRICS } from '../../model/buckets/metrics.js';
import { PERIODS_SECONDS } from '../../store/buckets.js';
import { modelArtsRoute, poolOfPath } from './route.js';

const NO_DATA = -1;

export function poolMonitorRoute(context: Context): Route {
  return modelArtsRoute(context, '/pools/:pool/monitor', 'read-nodes', async (request, reply, { caller }) => {
    const pool = await poolOfPath(context, request, caller);
    const reading = await readMonitor(context, pool, {
      timeRange: queryParameter(request, 'time_range'),
      statistic: queryParameter(request, 'statistics'),
      periodSeconds: Number(oneOf('period', queryParameter(request, 'period') || '60', PERIODS_SECONDS.map(String))),
    });
    reply.type('application/json');
    return renderMonitor(pool.uuid, reading);
  });
}

/** Written as text: building 39,000 objects only to stringify them takes several times as long. No part of it is a user's. */
function renderMonitor(poolUuid: string, reading: MonitorReading): Buffer {
  const { points, firstMs, period, statistic } = reading;
  const openings = Array.from(
    { length: points },
    (_, at) => `${at ? ',' : ''}{"timestamp":${firstMs + at * period * 1000}`,
  );
  const metrics = MONITOR_METRICS.map(({ name, unit }, index) => {
    const metric = { dimensions: [{ name: 'clusterId', value: poolUuid }], metricName: name, namespace: 'PAAS.AGGR' };
    const middle = `,"unit":"${unit}","statistics":[{"statistic":"${statistic}","value":`;
    let dataPoints = '';
    for (let at = 0; at < points; at++)
      dataPoints += `${openings[at]}${middle}${reading.valueAt(index, at) ?? NO_DATA}}]}`;
    return `{"metric":${JSON.stringify(metric)},"dataPoints":[${dataPoints}]}`;
  });
  return Buffer.from(`{"metrics":[${metrics.join(',')}]}`, 'latin1');
}
