import type { AllocationFacts, Facts, Sample } from '../../proto/generated/poolstat/v1/report.js';

/** One sample with all of its facts. */
export interface Reading {
  sample: Sample;
  facts: Facts;
}

/** Each kind, which is a public name, with what mends it. docs/self-checks.md explains them. */
export const REMEDIES = {
  'ungranted-use': 'have the job ask for its devices, and have the scheduler keep others off them',
  'unknown-device': "check that the scheduler's list of this node's devices is up to date",
  'overbooked-device': 'check that only one scheduler or device plugin hands out this device',
  'guessed-device': 'let the agent read what was missing',
  'reserved-above-host': "check the scheduler's description of this node",
  'used-above-host': "check that the agent reads the host's own /proc and /sys",
} as const;

export type DisagreementKind = keyof typeof REMEDIES;

/** One way in which what was granted and what the kernel shows cannot both be true. */
export interface Disagreement {
  kind: DisagreementKind;
  /** The same for as long as it lasts, and unique within its kind. */
  key: string;
  /** It names no workload or user, as keys that may not see those can read it. */
  message: string;
  allocations: AllocationFacts[];
  deviceIds: string[];
}
