import type { Check } from '../../source.js';
import type { Observation } from '../device.js';
import { OFF } from '../settings.js';
import type { Tool } from '../tool.js';
import { firstLine } from '../values.js';
import type { DeviceContext } from '../vendor-support.js';
import { parseXmlQuery } from './full-query.js';
import { parsePmon } from './pmon.js';
import { PMON_QUERY } from './processes.js';
import { KERNEL_LOG_REMEDY, XidWatch } from './xid-watch.js';

export async function checkNvidia(
  tool: Tool,
  observation: Observation,
  { procRoot, settings }: DeviceContext,
): Promise<Check[]> {
  return [
    ...(await checkExtras(tool, observation, settings.deviceTimeoutMs)),
    ...checkKernelLog(settings.kernelLog, procRoot, observation),
  ];
}

/** The two queries that the agent can do without. */
async function checkExtras(tool: Tool, { devices }: Observation, timeoutMs: number): Promise<Check[]> {
  const card = ['-i', String(devices.find(({ assessed }) => assessed)?.facts.index ?? 0)];
  const xml = await tool.run(['-q', '-x', ...card], { timeoutMs });
  const pmon = await tool.run([...PMON_QUERY, ...card], { timeoutMs });
  const warn = (query: string, { failure, output }: typeof xml, loss: string): Check => ({
    source: tool.name,
    outcome: 'warning',
    detail: `${query} failed (${failure?.message ?? (firstLine(output) || 'no output')}), so ${loss}`,
    remedy: 'nothing, if the card or driver does not support it; all other readings go on',
  });
  return [
    ...(parseXmlQuery(xml.output).gpus.length > 0 ? [] : [warn('-q -x', xml, 'use by MIG instance is unknown')]),
    ...(parsePmon(pmon.output).length > 0
      ? []
      : [warn('pmon', pmon, "shares of a shared GPU's utilisation are estimates")]),
  ];
}

function checkKernelLog(path: string, procRoot: string, { devices }: Observation): Check[] {
  const source = 'kernel-log';
  if (path === OFF) return [{ source, outcome: 'absent', detail: 'turned off' }];
  const watch = new XidWatch(path, procRoot, undefined);
  const error = watch.poll();
  watch.close();
  if (error !== undefined) return [{ source, outcome: 'warning', detail: error, remedy: KERNEL_LOG_REMEDY }];
  const recent = watch.xids.faults(devices.map(({ facts }) => facts)).map(({ deviceId, message }): Check => ({
    source,
    outcome: 'warning',
    detail: deviceId ? `${deviceId}: ${message}` : message,
    remedy: `once the card is mended, poolstat-agent devices accept ${deviceId || 'BUS-ID'} ends the fault`,
  }));
  return [{ source, outcome: 'ok', detail: `Xid errors are read from ${path}` }, ...recent];
}
