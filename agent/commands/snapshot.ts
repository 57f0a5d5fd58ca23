import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { silentLogger } from '../../common/log.js';
import { type Cell, formatCsv, formatJson, FORMATS, printable } from '../../common/output.js';
import { asChoice, value } from '../../common/setting-types.js';
import { addSettings, resolveSettings } from '../../common/settings.js';
import { formatTable } from '../../common/table.js';
import { addKnown, formatBytes } from '../../common/units.js';
import {
  AllocationFacts,
  AllocationSample,
  type CgroupUsage,
  HostFacts,
  HostSample,
  type Problem,
  SchedulingFacts,
} from '../../proto/generated/poolstat/v1/report.js';
import { Sampler } from '../sampler.js';
import { type AgentSettings, agentSettings, sourceContext } from '../settings.js';
import { describeDevices, type DeviceDescription, deviceCsv, deviceTable } from './device-table.js';

const SPAN_MS = 1000;

const snapshotSettings = { ...agentSettings, format: value('FORMAT', FORMATS.join(', '), 'table', asChoice(FORMATS)) };

/** One report, with each thing's facts beside its readings. */
interface Snapshot {
  node: string;
  pool: string;
  fromMs: number;
  toMs: number;
  host: HostFacts & HostSample;
  scheduling: SchedulingFacts;
  devices: DeviceDescription[];
  allocations: (AllocationFacts & AllocationSample)[];
  faults: unknown[];
  problems: Problem[];
}

export function snapshotCommand(): Command {
  const command = new Command('snapshot').description('print one report and exit; it needs no aggregator');
  return addSettings(command, snapshotSettings).action(async () => {
    const settings = await resolveSettings(command, snapshotSettings);
    const snapshot = await takeSnapshot(settings);
    const render = { json: formatJson, table: toText, csv: ({ devices }: Snapshot) => formatCsv(deviceCsv(devices)) };
    process.stdout.write(render[settings.format](snapshot));
  });
}

async function takeSnapshot(settings: AgentSettings): Promise<Snapshot> {
  const sampler = new Sampler(sourceContext(settings, silentLogger, undefined), settings);
  try {
    const fromMs = Date.now();
    await Promise.all([sampler.start(), sleep(SPAN_MS)]);
    const { sample, facts } = await sampler.read();
    const factsOf = (id: string): AllocationFacts =>
      AllocationFacts.create(facts.allocations.find((known) => known.id === id));
    return {
      node: settings.nodeName,
      pool: settings.pool,
      fromMs,
      toMs: Date.now(),
      host: { ...HostFacts.create(facts.host), ...HostSample.create(sample.host) },
      scheduling: SchedulingFacts.create(facts.scheduling),
      devices: describeDevices(facts.devices, sample.devices),
      allocations: sample.allocations.map((allocation) => ({
        ...factsOf(allocation.id),
        ...AllocationSample.create(allocation),
      })),
      faults: sample.faults,
      problems: sample.problems,
    };
  } finally {
    await sampler.stop();
  }
}

function toText({ node, pool, host, devices, allocations, problems }: Snapshot): string {
  const size = (bytes: number | undefined): string => (bytes === undefined ? '-' : formatBytes(bytes));
  const cores = (amount: number | undefined): string => amount?.toFixed(2) ?? '-';
  const usedBytes =
    host.memoryAvailableBytes === undefined ? undefined : (host.memoryTotalBytes ?? 0) - host.memoryAvailableBytes;
  const hostRows: Cell[][] = [
    ['Node', `${node} (pool ${pool})`],
    ['CPU', `${cores(host.cpuUsedCores)} / ${host.cpuTotalCores ?? '-'} cores`],
    ['Memory', `${size(usedBytes)} / ${size(host.memoryTotalBytes)}`],
    ...host.filesystems.map((one) => ['Disk', `${size(one.usedBytes)} / ${size(one.sizeBytes)} on ${one.mountpoint}`]),
  ];
  const total = ({ usage, tasks }: AllocationSample, field: keyof CgroupUsage): number | undefined =>
    usage ? usage[field] : tasks.map((task) => task.usage?.[field]).reduce(addKnown, undefined);
  const allocationRows = allocations.map((one) => [
    ...[one.id, one.runtime, one.name, one.owner],
    ...[cores(total(one, 'cpuCores')), size(total(one, 'memoryUsageBytes'))],
  ]);
  return [
    formatTable(hostRows),
    devices.length > 0 ? formatTable(deviceTable(devices)) : 'No devices.\n',
    allocations.length > 0
      ? formatTable([['ALLOCATION', 'RUNTIME', 'NAME', 'OWNER', 'CORES', 'MEMORY'], ...allocationRows])
      : 'No allocations.\n',
    ...problems.map(({ source, message }) => `Problem with ${printable(`${source}: ${message}`)}\n`),
  ].join('\n');
}
