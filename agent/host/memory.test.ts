import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { GIB } from '../../common/units.js';
import { FixtureHost } from '../../test/support/fixture-host.js';
import { createLinuxCounters } from './linux-counters.js';

const lines = (gib: object, prefix = '') =>
  Object.entries(gib)
    .map(([key, amount]) => `${prefix}${key}: ${amount * 2 ** 20} kB\n`)
    .join('');

function hostWith(gib: object) {
  const host = new FixtureHost();
  host.write('proc/meminfo', lines({ Buffers: 0, Cached: 0, SReclaimable: 0, ...gib }));
  return host;
}

async function memoryOf(host: FixtureHost) {
  const { sample, failures } = await createLinuxCounters(host.procRoot, host.sysRoot, () => 0).read();
  const { memoryTotalBytes: total, memoryAvailableBytes: available } = sample;
  return { sample, failures, inGib: `${(total - available) / GIB} of ${total / GIB}` };
}

function addArc(host: FixtureHost, sizeGib: number, floorGib: number) {
  const rows = { hdr_size: 1, c_min: floorGib, size: sizeGib, l2_size: 500 };
  const text = Object.entries(rows).map(([name, gib]) => `${name.padEnd(32)}4    ${gib * GIB}\n`);
  host.write('proc/spl/kstat/zfs/arcstats', `9 1 0x01\nname type data\n${text.join('')}`);
}

test.each([
  [32, 2, '10 of 64'],
  [1, 2, '40 of 64'],
  [200, 8, '40 of 64'],
])("ZFS's cache of %i GiB, with a floor of %i, leaves %s in use", async (size, floor, inGib) => {
  const host = hostWith({ MemTotal: 64, MemFree: 20, MemAvailable: 24, Cached: 4 });
  addArc(host, size, floor);
  expect(await memoryOf(host)).toMatchObject({ inGib, failures: [] });
});

test("in an LXC container, the ZFS cache is its host's", async () => {
  const host = hostWith({ MemTotal: 64, MemFree: 20, MemAvailable: 24, Cached: 4 });
  host.write('proc/self/mountinfo', '30 1 0:40 /proc/meminfo /proc/meminfo rw - fuse.lxcfs lxcfs rw\n');
  addArc(host, 32, 2);
  expect((await memoryOf(host)).inGib).toBe('40 of 64');
});

/** Node 0 has the CPUs and 480 GiB, with 20 in use. Each further one has 96, with 80 in use and 6 of page cache. */
function numaHost(furtherNodes: number, model: string) {
  const host = hostWith({
    MemTotal: 480 + 96 * furtherNodes,
    MemFree: 460 + 10 * furtherNodes,
    MemAvailable: 460 + 16 * furtherNodes,
    Cached: 6 * furtherNodes,
  });
  for (let node = 1; node <= furtherNodes; node++) {
    const gib = { MemTotal: 96, MemFree: 10, 'Active(file)': 2, 'Inactive(file)': 4 };
    host.write(`sys/devices/system/node/node${node}/meminfo`, lines(gib, `Node ${node} `));
  }
  host.write('sys/devices/system/node/has_cpu', '0\n');
  host.write('sys/devices/system/node/has_memory', `0-${furtherNodes}\n`);
  host.addKernelGpu(0, { model });
  return host;
}
const NUMA_STATUS = 'proc/driver/nvidia/gpus/0000:10:00.0/numa_status';

test("a Grace GPU's memory is not the host's, and the kernel's figures are kept for Nomad's shapes", async () => {
  const host = numaHost(1, 'NVIDIA GH200 480GB');
  host.write(NUMA_STATUS, 'Node: 1\nStatus: online\n');
  const { sample, inGib } = await memoryOf(host);
  expect([inGib, sample.memoryFreeBytes, sample.memoryCacheBytes]).toEqual(['20 of 480', 460 * GIB, 0]);
  expect(sample.kernelMemory).toMatchObject({ memoryTotalBytes: 576 * GIB, memoryAvailableBytes: 476 * GIB });
  rmSync(join(host.sysRoot, 'devices/system/node/node1'), { recursive: true });
  expect(await memoryOf(host)).toMatchObject({ inGib: 'NaN of NaN', failures: [expect.stringContaining('meminfo')] });
});

test.each([
  ['a superchip that names no node', 'NVIDIA GB200', {}, '20 of 480'],
  ['CXL memory beside an ordinary GPU', 'NVIDIA H100', { [NUMA_STATUS]: 'Node: -1\n' }, '180 of 672'],
  ['CXL memory beside a superchip', 'NVIDIA GH200', { [NUMA_STATUS]: 'Node: 2\n' }, '100 of 576'],
  [
    'MIG instances',
    'NVIDIA GH200',
    { [NUMA_STATUS]: 'Node: 1\n', 'sys/devices/system/node/has_generic_initiator': '1-8\n' },
    '20 of 480',
  ],
])('two nodes without CPUs: %s', async (_, model, files, inGib) => {
  const host = numaHost(2, model);
  for (const [path, text] of Object.entries(files)) host.write(path, text);
  expect((await memoryOf(host)).inGib).toBe(inGib);
});

test.each([
  ['more available than there is', { MemAvailable: 200, Cached: 4, Shmem: 1 }, '7 of 16'],
  ["its host's slab too", { MemAvailable: 200, Cached: 4, SReclaimable: 30 }, '6 of 16'],
  ['none available beside much that is free', { MemAvailable: 0, Cached: 4 }, '6 of 16'],
  ['a cache that has fallen below 0', { MemAvailable: 200, Cached: 2 ** 34 }, 'NaN of 16'],
  ['more free than there is', { MemAvailable: 200, MemFree: 100 }, 'NaN of 16'],
])('meminfo with %s is worked out another way, or is unknown and a problem', async (_, gib, inGib) => {
  const memory = await memoryOf(hostWith({ MemTotal: 16, MemFree: 6, ...gib }));
  expect([memory.inGib, memory.failures.length]).toEqual([inGib, inGib.startsWith('NaN') ? 1 : 0]);
});
