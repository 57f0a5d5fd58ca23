import { createAllocationSource } from '../../agent/allocations/index.js';
import { createHostSource } from '../../agent/host/index.js';
import { Sampler } from '../../agent/sampler.js';
import type { DeviceSource } from '../../agent/source.js';
import { silentLogger } from '../../common/log.js';
import { type DeviceFacts, DeviceSample, Report } from '../../proto/generated/poolstat/v1/report.js';
import { onCleanup } from './cleanup.js';
import { settingsFrom } from './fixture-allocations.js';
import type { FixtureHost } from './fixture-host.js';

/** Devices that are busy while they have a process. `pids` is by a device's place in the list. */
function fixtureDevices(devices: DeviceFacts[], pids: number[][]): DeviceSource {
  const sampleOf = ({ id }: DeviceFacts, at: number, locate) => {
    const processes = (pids[at] ?? []).map((pid) => {
      const place = locate(pid);
      return { pid, user: 'ana', allocationId: place?.running ? place.allocationId : '' };
    });
    const utilizationPercent = processes.length > 0 ? 90 : 0;
    return DeviceSample.create({ id, health: 'ok', utilizationPercent, processes, processesKnown: true });
  };
  return {
    start: async () => undefined,
    stop: async () => undefined,
    facts: () => devices,
    read: async (locate) => ({
      samples: devices.map((one, at) => sampleOf(one, at, locate)),
      faults: [],
      problems: [],
    }),
  };
}

/** The sampler on a fixture host, on that host's clock, which begins at `epochMs`. `next` gives the report of 10 s more. */
export async function startSampler(
  host: FixtureHost,
  { devices = [], pids = [], settings = {}, epochMs = 0, deadlineMs = undefined } = {},
) {
  const { procRoot, sysRoot } = host;
  const context = { nodeName: 'n1', intervalMs: 10_000, procRoot, sysRoot, dataDir: undefined, log: silentLogger };
  const nowMs = () => host.elapsedMs;
  const sources = {
    // Its start would run the inventory's child process.
    host: { ...createHostSource(context, nowMs), start: async () => undefined },
    allocations: createAllocationSource(context, settingsFrom(settings), nowMs, {}),
    devices: fixtureDevices(devices, pids),
  };
  const sampler = new Sampler(context, undefined, sources, deadlineMs);
  onCleanup(() => sampler.stop());
  await sampler.start();
  async function next(): Promise<Report> {
    const fromMs = epochMs + host.elapsedMs;
    host.advance(10);
    return Report.create({ fromMs, toMs: fromMs + 10_000, ...(await sampler.read()) });
  }
  return { sources, next };
}
