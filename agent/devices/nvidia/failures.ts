import type { ToolFailure } from '../device.js';
import { pciAddress, wholeNumber } from '../values.js';

const FAILURES: [RegExp, ToolFailure][] = [
  [
    /Driver\/library version mismatch/i,
    {
      kind: 'driver-mismatch',
      severity: 'critical',
      message:
        'NVIDIA driver/library version mismatch: the driver was upgraded and not reloaded, so no new work can start',
      remedy: 'reboot, or reload the nvidia kernel modules',
    },
  ],
  [
    /couldn.t communicate with the NVIDIA driver|NVML: Driver Not Loaded/i,
    {
      kind: 'driver-not-loaded',
      severity: 'critical',
      message: 'the NVIDIA driver is not loaded',
      remedy: 'load it with modprobe nvidia, or rebuild it for the running kernel',
    },
  ],
  [
    /couldn.t find libnvidia-ml|error while loading shared libraries/i,
    {
      kind: 'library-missing',
      severity: 'warning',
      message: "nvidia-smi cannot find the driver's library, libnvidia-ml.so",
      remedy: "install the driver's libraries, or mount them into the agent's container",
    },
  ],
  [
    /initialize NVML: (Insufficient Permissions|GPU access blocked)/i,
    {
      kind: 'no-permission',
      severity: 'warning',
      message: 'the agent has no permission to open the NVIDIA devices',
      remedy: 'give its user access to /dev/nvidia*, and check that its unit or container does not hide them',
    },
  ],
  [
    /Failed to initialize NVML/i,
    {
      kind: 'driver-unreachable',
      severity: 'warning',
      message: 'nvidia-smi failed to initialize NVML, as when a container has lost access to its devices',
      remedy: "restart the agent's container, or run nvidia-smi on the host",
    },
  ],
  [
    /^No devices (were )?found/im,
    {
      kind: 'no-devices',
      severity: 'critical',
      message: 'the NVIDIA driver found no devices',
      remedy: 'if the host has GPUs, look for NVRM lines in dmesg',
    },
  ],
  [
    /is not a valid field to query/i,
    {
      kind: 'tool-failed',
      severity: 'warning',
      message: 'nvidia-smi was asked for a field that is not valid on this driver',
      remedy: 'nvidia-smi --help-query-gpu lists the valid ones',
    },
  ],
];

/** The failure of the whole driver that the output reports, if it reports one. */
export function parseFailure(output: string): ToolFailure | undefined {
  const start = output.slice(0, 2000);
  return FAILURES.find(([pattern]) => pattern.test(start))?.[1];
}

/** Status 14 is only the infoROM warning. */
export function isAnswer({ exitCode }: { exitCode?: number }): boolean {
  return exitCode === 0 || exitCode === 14;
}

export function refusedField(output: string): string | undefined {
  return /Field "([^"]+)" is not a valid field/.exec(output)?.[1];
}

/** What a card can say in place of a value. */
export type Complaint = 'lost' | 'reset' | 'power' | 'permission' | 'error';

export function complaintIn(text: string): Complaint | undefined {
  if (/GPU is lost|fallen off the bus/i.test(text)) return 'lost';
  if (/GPU requires reset|GPU reset must occur/i.test(text)) return 'reset';
  if (/power cables|Insufficient External Power/i.test(text)) return 'power';
  if (/Insufficient Permissions|access blocked/i.test(text)) return 'permission';
  return /Unknown Error|ERR!/i.test(text) ? 'error' : undefined;
}

/** A card that nvidia-smi could not open. It names it by index, by bus id, or by both. */
export interface Unreachable {
  index: number | undefined;
  busId: string | undefined;
  complaint: Complaint;
}

export function parseUnreachable(line: string): Unreachable | undefined {
  const rest = /^\s*Unable to determine the device handle for gpu\s*(.*)/i.exec(line)?.[1];
  if (rest === undefined) return undefined;
  return {
    index: wholeNumber(/^(\d{1,3})\s*:/.exec(rest)?.[1]),
    busId: /[\da-f]{4,8}:[\da-f]{2}:[\da-f]{2}\.\d/i.exec(rest)?.[0],
    complaint: complaintIn(rest) ?? 'error',
  };
}

/** The PCI addresses of the cards whose infoROM is said to be corrupted. */
export function parseInforomWarnings(output: string): string[] {
  return [...output.matchAll(/^WARNING: infoROM is corrupted at gpu (\S+)/gm)].flatMap(
    (match) => pciAddress(match[1]) ?? [],
  );
}
