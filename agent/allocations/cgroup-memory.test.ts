import { expect, test } from '@jest/globals';
import { GIB } from '../../common/units.js';
import { watchAllocations } from '../../test/support/fixture-allocations.js';
import { cgroupPaths, fixtureContainerId, FixtureHost } from '../../test/support/fixture-host.js';

const ID = fixtureContainerId(1);
const FALLEN = '18446744073709547520';

/** A container with 3 GiB of its own and 1 of inactive cache, on a host of 64. */
async function containerWith(files: Record<string, string>, host = new FixtureHost()) {
  host.addCgroup(cgroupPaths.docker(ID), { memoryBytes: 4 * GIB });
  for (const [name, text] of Object.entries(files)) host.write(`sys/fs/cgroup${cgroupPaths.docker(ID)}/${name}`, text);
  const { of, problems } = await (await watchAllocations(host)).next();
  return { ...of(ID), problems };
}

test('a counter that has fallen below 0 is added up from its parts, or left out', async () => {
  const { usage, problems } = await containerWith({
    'memory.current': FALLEN,
    'memory.peak': FALLEN,
    'memory.swap.current': FALLEN,
  });
  expect(usage).toMatchObject({ memoryUsageBytes: 4 * GIB, memoryWorkingSetBytes: 3 * GIB });
  expect([usage.memoryPeakBytes, usage.memorySwapBytes, problems]).toEqual([undefined, undefined, []]);
});

test('memory above the host whose parts are too is unknown, and a problem', async () => {
  const { usage, problems } = await containerWith({
    'memory.current': `${100 * GIB}`,
    'memory.stat': `anon ${60 * GIB}\nfile ${40 * GIB}\ninactive_file ${40 * GIB}`,
  });
  expect([usage.memoryUsageBytes, usage.memoryRssBytes, usage.memoryWorkingSetBytes]).toEqual(Array(3).fill(undefined));
  expect(problems).toMatchObject([{ kind: 'impossible-memory', subjects: { allocationIds: [ID] } }]);
});

test('more inactive cache than usage does not make a working set of nothing', async () => {
  const { usage } = await containerWith({ 'memory.stat': `anon ${3 * GIB}\nfile ${GIB}\ninactive_file ${5 * GIB}` });
  expect(usage.memoryWorkingSetBytes).toBe(3 * GIB);
});

test('a limit above the host reserves nothing', async () => {
  const { reserved, limits } = await containerWith({ 'memory.max': `${1024 * GIB}`, 'cpu.max': '200000 100000' });
  expect([reserved, limits.memoryBytes]).toEqual([{ cpuCores: 2 }, 1024 * GIB]);
});

test("pages in a Grace GPU's memory are in the usage that Nomad shows, and not in the working set", async () => {
  const host = new FixtureHost();
  host.addKernelGpu(0, { model: 'NVIDIA GH200' });
  host.write('sys/devices/system/node/has_cpu', '0\n');
  host.write('sys/devices/system/node/has_memory', '0-1\n');
  const numaStat = `anon N0=${GIB} N1=${2 * GIB}\nfile N0=0 N1=${GIB}\ninactive_file N0=0 N1=${GIB}\n`;
  const { usage } = await containerWith({ 'memory.numa_stat': numaStat }, host);
  expect([usage.memoryUsageBytes, usage.memoryWorkingSetBytes]).toEqual([4 * GIB, GIB]);
});
