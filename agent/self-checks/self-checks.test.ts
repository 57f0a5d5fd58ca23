import { expect, test } from '@jest/globals';
import { GIB } from '../../common/units.js';
import { Facts, Sample } from '../../proto/generated/poolstat/v1/report.js';
import { NO_PATIENCE, SelfChecks, USUAL_PATIENCE } from './self-checks.js';

const HOST = { cpuTotalCores: 8, memoryTotalBytes: 64 * GIB };
const SLICES = [{ id: 's1' }, { id: 's2' }];

/** A host with the one device "d". */
function reading(allocations: object[], processes: object[] = [], scheduling: object = {}) {
  return {
    sample: Sample.create({ host: HOST, allocations, devices: [{ id: 'd', processesKnown: true, processes }] }),
    facts: Facts.create({ allocations, scheduling, devices: [{ id: 'd', index: 3, slices: SLICES }] }),
  };
}
const job = (id: string, more: object = {}) => ({
  id,
  runtime: 'slurm',
  owner: id,
  reserved: { cpuCores: 1 },
  ...more,
});
const pod = (id: string, more: object = {}) => job(id, { runtime: 'kubernetes', ...more });
const container = (id: string, more: object = {}) => job(id, { runtime: 'docker', ...more });
const granted = (more: object = {}) => ({ devices: [{ deviceId: 'd', ...more }] });
const of = (allocationId: string, more: object = {}) => ({ allocationId, name: 'python', user: 'ada', ...more });
const reserving = (reserved: object) => ({ reserved });

test.each([
  ['ungranted-use', 'a process uses device 3, which its allocation was not granted', reading([job('a')], [of('a')])],
  ['ungranted-use', 'outside the allocations that were granted it', reading([job('a', granted())], [of('')])],
  ['ungranted-use', 'a slice', reading([pod('a', granted({ sliceId: 's1' }))], [of('a', { sliceId: 's2' })])],
  ['ungranted-use', 'outside', reading([pod('a', granted({ sliceId: 's1' }))], [of('', { sliceId: 's1' })])],
  ['unknown-device', 'kubernetes granted the device "x-7"', reading([pod('a', { unmatchedDeviceId: 'x-7' })])],
  [
    'overbooked-device',
    'add up to 160%',
    reading(['a', 'b'].map((id) => pod(id, granted({ fraction: 0.5, overbookedFraction: 0.8 })))),
  ],
  ['guessed-device', 'granted device 3: no gres.conf', reading([job('a', granted({ guess: 'no gres.conf' }))])],
  [
    'guessed-device',
    'how much of device 3 kubernetes granted: no count',
    reading([pod('a', granted({ guess: 'no count', shareIsGuessed: true }))], [of('a')]),
  ],
  ['reserved-above-host', 'reserve 16 cores', reading([job('a', reserving({ cpuCores: 16 }))])],
  ['reserved-above-host', '80 GiB', reading(['a', 'b'].map((id) => pod(id, reserving({ memoryBytes: 40 * GIB }))))],
  ['used-above-host', 'use 12 cores', reading(['a', 'b'].map((id) => job(id, { usage: { cpuCores: 6 } })))],
  ['used-above-host', '99 GiB', reading([job('a', { tasks: [{ usage: { memoryWorkingSetBytes: 99 * GIB } }] })])],
])('%s: %s', (kind, words, host) => {
  expect(new SelfChecks(NO_PATIENCE).check(host, 0)).toMatchObject([{ kind, message: expect.stringContaining(words) }]);
});

test.each([
  ['a job on its own device', reading([job('a', granted())], [of('a')])],
  ['unmanaged use of a free device', reading([job('a')], [of('')])],
  ['unmanaged use beside a small grant', reading([pod('a', granted({ fraction: 0.25 }))], [of('')])],
  ['a container on a device that no scheduler granted', reading([container('a')], [of('a')])],
  ['a container that a job started', reading([job('a', granted()), container('b', { owner: 'a' })], [of('b')])],
  ['a job whose scheduler could not be asked', reading([job('a', { reservedEstimated: true })], [of('a')])],
  ['a guess that a process bears out', reading([job('a', granted({ guess: 'no gres.conf' }))], [of('a')])],
  ['an MPS server', reading([job('a', granted())], [{ name: 'nvidia-cuda-mps', user: 'root', memoryBytes: 9 * GIB }])],
  [
    'a job in place of a suspended one',
    reading(
      [true, false].map((suspended) =>
        job(`${suspended}`, { suspended, ...granted({ fraction: 0.5, overbookedFraction: 1 }) }),
      ),
    ),
  ],
  ['a display server', reading([job('a', granted())], [{ name: 'Xorg', user: 'gdm', graphicsOnly: true }])],
  ['a process that has exited', reading([job('a', granted())], [of('', { exited: true })])],
  [
    'Nomad allocations that add up to more',
    reading(['a', 'b'].map((id) => job(id, { runtime: 'nomad', reserved: { cpuCores: 8 } }))),
  ],
  ['Slurm jobs that share all the cores', reading(['a', 'b'].map((id) => job(id, reserving({ cpuCores: 8 }))))],
  ['containers with high limits', reading(['a', 'b'].map((id) => container(id, reserving({ cpuCores: 64 }))))],
  [
    'a node that is said to be larger',
    reading([pod('a', reserving({ cpuCores: 16 }))], [], { schedulable: { cpuCores: 16 } }),
  ],
])('%s is no disagreement', (_, host) => {
  expect(new SelfChecks(NO_PATIENCE).check(host, 0)).toEqual([]);
});

/** Whether there is a problem at each of some samples, 10 s apart. */
function problemsOver(...readings: ReturnType<typeof reading>[]): string {
  const checks = new SelfChecks(USUAL_PATIENCE);
  return readings.map((one, at) => (checks.check(one, at * 10_000).length > 0 ? '!' : '.')).join('');
}

test('a disagreement is a problem once it has lasted, and until it ends', () => {
  const [bad, good] = [reading([job('a')], [of('a')]), reading([job('a', granted())], [of('a')])];
  expect(problemsOver(bad, bad, good, bad, bad, good)).toBe('......');
  expect(problemsOver(bad, bad, bad, good, bad, good, good, good, bad)).toBe('..!.!....');
});

test('jobs that each start before their grant is known never add up to a problem', () => {
  const starting = ['a', 'a', 'b', 'b', 'c', 'c'].map((id) => reading([job(id)], [of(id)]));
  expect(problemsOver(...starting)).toBe('......');
});

test("a guess that was borne out stays settled between the job's steps", () => {
  const guessed = [job('a', granted({ guess: 'no gres.conf' }))];
  const [between, working] = [reading(guessed), reading(guessed, [of('a')])];
  expect(problemsOver(between, between, between, working, between, between, between)).toBe('..!....');
});

test('a problem that touches too many allocations to name touches them all', () => {
  const many = Array.from({ length: 300 }, (_, at) => pod(`p${at}`));
  expect(new SelfChecks(NO_PATIENCE).check(reading(many), 0)).toMatchObject([{ subjects: { everyAllocation: true } }]);
});
