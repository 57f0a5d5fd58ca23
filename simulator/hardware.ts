import { GIB } from '../common/units.js';
import type { Vendor } from '../common/vendors.js';

export const DEVICES_PER_NODE = 8;

/** A kind of host, with eight devices of one model. */
export interface Hardware {
  vendor: Vendor;
  model: string;
  driverVersion: string;
  deviceMemoryBytes: number;
  idleWatts: number;
  limitWatts: number;
  clockMhz: number;
  /** Only nvidia-smi gives these, and the temperature only of HBM. */
  memoryClockMhz?: number;
  givesMemoryTemperature?: boolean;
  cpuModel: string;
  architecture: string;
  cores: number;
  coreMhz: number;
  memoryBytes: number;
  diskBytes: number;
}

const NVIDIA_HOST = { vendor: 'nvidia', driverVersion: '570.124.06', architecture: 'x64' } as const;

export const HARDWARE = {
  h100: {
    ...NVIDIA_HOST,
    model: 'NVIDIA H100 80GB HBM3',
    deviceMemoryBytes: 80 * GIB,
    idleWatts: 72,
    limitWatts: 700,
    clockMhz: 1980,
    memoryClockMhz: 2619,
    givesMemoryTemperature: true,
    cpuModel: 'Intel Xeon Platinum 8480C',
    cores: 224,
    coreMhz: 2000,
    memoryBytes: 2048 * GIB,
    diskBytes: 14_000 * GIB,
  },
  a100: {
    ...NVIDIA_HOST,
    model: 'NVIDIA A100-SXM4-80GB',
    deviceMemoryBytes: 80 * GIB,
    idleWatts: 60,
    limitWatts: 400,
    clockMhz: 1410,
    memoryClockMhz: 1593,
    givesMemoryTemperature: true,
    cpuModel: 'AMD EPYC 7742',
    cores: 128,
    coreMhz: 2250,
    memoryBytes: 1024 * GIB,
    diskBytes: 7000 * GIB,
  },
  l40s: {
    ...NVIDIA_HOST,
    model: 'NVIDIA L40S',
    deviceMemoryBytes: 45 * GIB,
    idleWatts: 34,
    limitWatts: 350,
    clockMhz: 2520,
    memoryClockMhz: 9001,
    cpuModel: 'AMD EPYC 9354',
    cores: 128,
    coreMhz: 3250,
    memoryBytes: 512 * GIB,
    diskBytes: 3500 * GIB,
  },
  '910b': {
    vendor: 'ascend',
    driverVersion: '24.1.0',
    architecture: 'arm64',
    model: '910B3',
    deviceMemoryBytes: 64 * GIB,
    idleWatts: 92,
    limitWatts: 390,
    clockMhz: 1800,
    cpuModel: 'Kunpeng-920',
    cores: 192,
    coreMhz: 2600,
    memoryBytes: 1536 * GIB,
    diskBytes: 7000 * GIB,
  },
} satisfies Record<string, Hardware>;
