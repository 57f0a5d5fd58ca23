import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { silentLogger } from '../../common/log.js';
import { type Cell, formatCsv, formatJson, FORMATS, printable } from '../../common/output.js';
import { asChoice, value } from '../../common/setting-types.js';
import { addSettings, resolveSettings } from '../../common/settings.js';
import { formatTable } from '../../common/table.js';
import { formatBytes } from '../../common/units.js';
import {
  AllocationFacts,
  AllocationSample,
  type Fault,
  HostFacts,
  HostSample,
  type Problem,
  SchedulingFacts,
} from '../../proto/generated/poolstat/v1/report.js';
import { ALLOCATIONS_UNKNOWN } from '../node-faults.js';
import { Sampler } from '../sampler.js';
import type { Reading } from '../self-checks/disagreement.js';
import { usageOf } from '../self-checks/host.js';
import { type AgentSettings, agentSettings, sourceContext } from '../settings.js';
import { describeDevices, type DeviceDescription, deviceCsv, deviceTable } from './device-table.js';
import { describeLinks, type LinkDescription, linkTable } from './link-table.js';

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
  links: LinkDescription[];
  allocations: (AllocationFacts & AllocationSample)[];
  faults: Fault[];
  problems: Problem[];
}

export function snapshotCommand(): Command {
  return addSettings(new Command('snapshot'), snapshotSettings)
    .description('print one report and exit; it needs no aggregator')
    .option('--replay <DIR>', 'check and print the reading that doctor --save left there, in place of this host')
    .action(async ({ replay }: { replay?: string }, command: Command) => {
      const settings = await resolveSettings(command, snapshotSettings);
      const fromMs = Date.now();
      const reading =
        replay === undefined
          ? await takeReading(settings)
          : (await import('../self-checks/saved-reading.js')).replayReading(replay);
      const node = replay === undefined ? settings.nodeName : 'replayed';
      const snapshot = { node, pool: settings.pool, fromMs, toMs: Date.now(), ...describeReading(reading) };
      const render = { json: formatJson, table: toText, csv: ({ devices }: Snapshot) => formatCsv(deviceCsv(devices)) };
      process.stdout.write(render[settings.format](snapshot));
    });
}

async function takeReading(settings: AgentSettings): Promise<Reading> {
  const sampler = new Sampler(sourceContext(settings, silentLogger, undefined), settings);
  try {
    await Promise.all([sampler.start(), sleep(SPAN_MS)]);
    return await sampler.read();
  } finally {
    await sampler.stop();
  }
}

function describeReading({ sample, facts }: Reading): Omit<Snapshot, 'node' | 'pool' | 'fromMs' | 'toMs'> {
  const factsOf = (id: string): AllocationFacts =>
    AllocationFacts.create(facts.allocations.find((known) => known.id === id));
  return {
    host: { ...HostFacts.create(facts.host), ...HostSample.create(sample.host) },
    scheduling: SchedulingFacts.create(facts.scheduling),
    devices: describeDevices(facts.devices, sample.devices),
    links: describeLinks(sample),
    allocations: sample.allocations.map((allocation) => ({
      ...factsOf(allocation.id),
      ...AllocationSample.create(allocation),
    })),
    faults: sample.faults,
    problems: sample.problems,
  };
}

function toText({ node, pool, host, devices, links, allocations, faults, problems }: Snapshot): string {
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
  const allocationRows = allocations.map((one) => [
    ...[one.id, one.runtime, one.name, one.owner],
    ...[
      cores(usageOf(one, 'cpuCores')),
      size(usageOf(one, 'memoryWorkingSetBytes') ?? usageOf(one, 'memoryUsageBytes')),
    ],
  ]);
  return [
    formatTable(hostRows),
    devices.length > 0 ? formatTable(deviceTable(devices)) : 'No devices.\n',
    ...(links.length > 0 ? [formatTable(linkTable(links))] : []),
    allocations.length > 0
      ? formatTable([['ALLOCATION', 'RUNTIME', 'NAME', 'OWNER', 'CORES', 'MEMORY'], ...allocationRows])
      : problems.some(({ kind }) => kind === ALLOCATIONS_UNKNOWN)
        ? 'The allocations are unknown.\n'
        : 'No allocations.\n',
    // A device's own are in its row.
    ...faults
      .filter(({ deviceId, part }) => deviceId === '' && part !== undefined)
      .map(({ message }) => `Fault: ${printable(message)}\n`),
    ...problems.map(
      ({ source, kind, message }) => `Problem with ${printable([source, kind, message].filter(Boolean).join(': '))}\n`,
    ),
  ].join('\n');
}
