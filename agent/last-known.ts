import { type AllocationSample, type DeviceFacts, DeviceSample } from '../proto/generated/poolstat/v1/report.js';
import { MAX_ALLOCATIONS } from './allocations/facts.js';
import type { AllocationReading, DeviceReading } from './source.js';

/** Stands in for a source that failed: what was there is still listed, and all its figures are unknown. */
export class LastKnown {
  private allocations: AllocationReading | undefined;
  private devices: DeviceReading = { samples: [], faults: [] };
  /** Allocations that only a process on a device has shown, since the last whole list. */
  private readonly glimpsed = new Set<string>();

  takeAllocations(reading: AllocationReading | undefined): AllocationReading {
    if (reading && !reading.incomplete) this.glimpsed.clear();
    if (reading) return (this.allocations = reading);
    const { samples = [], facts = [], scheduling } = this.allocations ?? {};
    return { samples: samples.map(({ id }) => unmeasured(id)), facts, scheduling, incomplete: true };
  }

  /** Adds the allocations that the devices' processes belong to, so that their use is not taken for unmanaged. */
  withGlimpsed(listed: AllocationSample[], devices: DeviceSample[]): AllocationSample[] {
    for (const { allocationId } of devices.flatMap(({ processes }) => processes)) {
      if (allocationId !== '' && this.glimpsed.size < MAX_ALLOCATIONS) this.glimpsed.add(allocationId);
    }
    for (const { id } of listed) this.glimpsed.delete(id);
    return [...listed, ...[...this.glimpsed].map(unmeasured)].slice(0, MAX_ALLOCATIONS);
  }

  /** `running` is the allocations that the same report lists. */
  takeDevices(
    reading: DeviceReading | undefined,
    known: readonly DeviceFacts[],
    running: AllocationSample[],
  ): DeviceReading {
    if (reading) return (this.devices = reading);
    const samples = known.map(({ id }) => {
      const last = this.devices.samples.find((sample) => sample.id === id);
      const processes = (last?.processes ?? [])
        .filter(({ allocationId }) => allocationId === '' || running.some((one) => one.id === allocationId))
        .map((process) => ({ ...process, ...NO_PROCESS_FIGURES }));
      const health = last?.health === 'failed' ? last : { health: 'unknown', healthReason: UNREAD };
      return DeviceSample.create({ id, health: health.health, healthReason: health.healthReason, processes });
    });
    return { samples, faults: this.devices.faults.filter((fault) => !fault.momentary) };
  }
}

const UNREAD = 'the agent could not read its devices';
const NO_PROCESS_FIGURES = {
  memoryBytes: undefined,
  utilizationPercent: undefined,
  cpuCores: undefined,
  hostMemoryBytes: undefined,
};

function unmeasured(id: string): AllocationSample {
  return { id, usage: undefined, tasks: [] };
}
