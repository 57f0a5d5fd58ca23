import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { JobServiceDefinition } from '../../proto/generated/poolstat/v1/jobs.js';
import type { AggregatorProcess } from '../support/stack.js';

/** A folder that a workload can see, in which a file tells it to go on to its end. */
export const GATE = '/run/gate';
export const AT_GATE = `until [ -e ${GATE}/open ]; do sleep 0.3; done`;

export function closeGate(): void {
  mkdirSync(GATE, { recursive: true });
  rmSync(`${GATE}/open`, { force: true });
}

export const openGate = () => writeFileSync(`${GATE}/open`, '');

/** Takes more memory than any of these tests' limits. */
export const HOG = 'dd if=/dev/zero of=/dev/null bs=300M count=1';

/** What each kind of work does at last, and how it must then read. */
const ENDS = {
  good: ['exit 0', { outcome: 'completed', exitCode: 0 }],
  bad: ['exit 3', { outcome: 'failed', exitCode: 3 }],
  greedy: [`exec ${HOG}`, { outcome: 'out-of-memory' }],
  survivor: [`${HOG}; exit 0`, { outcome: 'completed', exitCode: 0 }],
  stopped: ['sleep 3600', { outcome: 'cancelled' }],
} as const;

export const SCRIPTS = Object.entries(ENDS).map(([name, [script]]) => [name, script]);
export const EXPECTED = Object.fromEntries(Object.entries(ENDS).map(([name, [, ending]]) => [name, ending]));

/** By name. */
export async function jobsOf({ client }: Pick<AggregatorProcess, 'client'>) {
  const { jobs } = await client.call(JobServiceDefinition, 'listJobs', {});
  return Object.fromEntries(jobs.map((job) => [job.name, job]));
}
