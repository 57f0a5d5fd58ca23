import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { silentLogger } from '../../common/log.js';
import { GIB, MIB } from '../../common/units.js';
import { FixtureHost } from '../../test/support/fixture-host.js';
import { eventually } from '../../test/support/wait.js';
import { readTotalMhz } from './cpu-speed.js';
import { cpuBetween, parseCpuTimes } from './cpu.js';
import { Filesystems, localFilesystems } from './filesystems.js';
import { checkHost, createHostSource } from './index.js';
import { parseMeminfo } from './memory.js';
import { parseMounts } from './mounts.js';
import { createPortableCounters } from './portable-counters.js';
import { countedInterfaces, parseDiskstats, trafficRates } from './traffic.js';

const contextOf = ({ procRoot, sysRoot }: FixtureHost) => ({
  nodeName: 'n1',
  intervalMs: 1000,
  procRoot,
  sysRoot,
  dataDir: undefined,
  log: silentLogger,
});
const between = (before: string, after: string) => cpuBetween(parseCpuTimes(before), parseCpuTimes(after));

test('a fixture host gives its rates, levels and inventory', async () => {
  const host = new FixtureHost({ cpus: 4, busyShare: 0.4 });
  host.write('proc/pressure/io', 'some avg10=0.00 total=1000000\nfull avg10=0.00 total=0\n');
  const source = createHostSource(contextOf(host), () => host.elapsedMs);
  await source.start();
  host.advance(10);
  host.write('proc/pressure/io', 'some avg10=0.00 total=3500000\nfull avg10=0.00 total=0\n');
  const { sample, facts, problems } = await source.read();
  expect(problems).toEqual([]);
  expect(sample).toMatchObject({
    cpuTotalCores: 4,
    cpuUsedCores: expect.closeTo(1.6),
    cpuSystemCores: expect.closeTo(0.4),
    memoryAvailableBytes: 48 * GIB,
    load5: 1,
    diskReadBytesPerSecond: MIB,
    diskWriteBytesPerSecond: 2 * MIB,
    networkReceiveBytesPerSecond: 3 * MIB,
    networkTransmitBytesPerSecond: 4 * MIB,
    ioPressurePercent: 25,
    cpuPressurePercent: undefined,
  });
  expect(sample.cores[3]).toEqual({ index: 3, userPercent: 30, systemPercent: 10, busyPercent: 40 });
  expect(facts).toMatchObject({ cpuTotalMhz: 8000, bootMs: 1_700_000_000_000 });
  await eventually(async () => {
    const later = await source.read();
    expect(later.facts.cpuModel).not.toBe('');
    expect(later.sample.filesystems).toMatchObject([{ device: '/dev/sda1', sizeBytes: expect.any(Number) }]);
    expect((await source.read()).facts).toBe(later.facts);
  });
  await source.stop();
});

test('a root without /proc/stat fails the check and names the flag', async () => {
  const host = new FixtureHost();
  expect(await checkHost(contextOf(host))).toMatchObject([{ outcome: 'ok' }]);
  rmSync(join(host.procRoot, 'stat'));
  expect(await checkHost(contextOf(host))).toMatchObject([
    { outcome: 'failed', remedy: expect.stringContaining('--proc-root') },
  ]);
});

test('without /proc, the library gives memory and filesystems', async () => {
  const counters = createPortableCounters();
  await eventually(async () => {
    const { sample } = await counters.read();
    expect(sample.memoryTotalBytes).toBeGreaterThan(sample.memoryAvailableBytes);
    expect(sample.cpuUsedCores).toBeLessThanOrEqual(sample.cpuTotalCores);
  });
});

test('guest time counts once, and iowait and steal are busy', () => {
  expect(between('cpu0 0 0 0 0 0 0 0 0 0 0', 'cpu0 40 0 0 40 10 0 0 10 40 0')).toMatchObject({
    cpuUsedCores: 0.6,
    cpuStealCores: 0.1,
  });
});

test('iowait that falls takes nothing away', () => {
  expect(between('cpu0 0 0 0 0 90 0 0 0', 'cpu0 50 0 0 50 10 0 0 0')).toMatchObject({
    cpuUsedCores: 0.5,
    cpuIowaitCores: 0,
  });
});

test('CPUs are matched by number, and one that is new or restarted has no rate', () => {
  const sample = between(
    'cpu0 0 0 0 0\ncpu1 0 0 0 0\ncpu2 0 0 0 0\ncpu3 0 0 0 9000',
    'cpu0 0 0 0 100\ncpu2 100 0 0 0\ncpu3 50 0 0 5\ncpu4 9 0 0 9',
  );
  expect([sample.cpuTotalCores, sample.cpuUsedCores, sample.cores.map(({ index }) => index)]).toEqual([4, 1, [0, 2]]);
});

test('no time passed is unknown, not idle', () => {
  expect(between('cpu0 1 0 0 1', 'cpu0 1 0 0 1').cpuUsedCores).toBeUndefined();
});

test('an old kernel has its available memory estimated, and what it lacks is unknown', () => {
  expect(parseMeminfo('MemTotal: 100 kB\nMemFree: 10 kB\nSwapCached: 50 kB\nCached: 20 kB\n')).toEqual({
    memoryTotalBytes: 102_400,
    memoryFreeBytes: 10_240,
    memoryCacheBytes: 20_480,
    memoryAvailableBytes: 30_720,
  });
});

test("the CPU's speed comes from Nomad's sources in Nomad's order", () => {
  const host = new FixtureHost();
  const mhz = () => readTotalMhz(host.procRoot, host.sysRoot, [0]);
  const cpu = 'sys/devices/system/cpu/cpu0';
  expect(mhz()).toBe(2000);
  host.write('sys/firmware/dmi/entries/4-0/raw', `${'\0'.repeat(0x16)}\x34\x08`);
  expect(mhz()).toBe(2100);
  host.write(`${cpu}/cpufreq/cpuinfo_max_freq`, '3500000\n');
  expect(mhz()).toBe(3500);
  host.write(`${cpu}/cpufreq/base_frequency`, '2400000\n');
  expect(mhz()).toBe(2400);
  host.write(`${cpu}/cpufreq/scaling_driver`, 'acpi-cpufreq\n');
  host.write(`${cpu}/acpi_cppc/nominal_freq`, '2250\n');
  expect(mhz()).toBe(2250);
  expect(readTotalMhz(join(host.root, 'none'), join(host.root, 'none'), [0])).toBeUndefined();
});

test('disk traffic counts whole disks once', () => {
  const names = 'sda sda1 nvme0n1 nvme0n1p1 nvme0n10 nvme1n1 nvme1c1n1 dm-0 md0 loop3 zram0 mmcblk0 mmcblk0p2 xvdb1';
  const text = names.split(' ').map((name) => `   8 0 ${name} 1 0 2 0 1 0 4 0 0 0 0`);
  expect([...parseDiskstats(text.join('\n')).keys()]).toEqual([
    'sda',
    'nvme0n1',
    'nvme0n10',
    'nvme1c1n1',
    'mmcblk0',
    'xvdb1',
  ]);
});

test('network traffic counts hardware once', () => {
  const host = new FixtureHost();
  const names = ['lo', 'ens1', 'ens2', 'uplink', 'veth9', 'docker0'];
  expect([...countedInterfaces(host.sysRoot, names)]).toEqual(['ens1', 'ens2', 'uplink']);
  for (const link of ['ens1/device', 'ens2/device', 'ens2/master/device']) host.write(`sys/class/net/${link}`, '');
  expect([...countedInterfaces(host.sysRoot, names)]).toEqual(['ens1']);
});

test('a counter that is new or reset makes no spike', () => {
  const before = new Map([
    ['a', [10, 10]],
    ['reset', [900, 900]],
  ]);
  const after = new Map([
    ['a', [30, 50]],
    ['reset', [5, 5]],
    ['new', [1e12, 1e12]],
  ]);
  expect(trafficRates(before, after, 2)).toEqual([10, 20]);
  expect(trafficRates(new Map(), after, 2)).toEqual([]);
});

const mountsOf = (...lines: string[]) =>
  localFilesystems(parseMounts(lines.map((line) => `1 1 0:1 ${line} rw`).join('\n')));
const stats = (blocks: number, bfree: number, bavail = bfree) => ({
  bsize: 1,
  blocks,
  bfree,
  bavail,
  files: 0,
  ffree: 0,
});

test('each local filesystem is listed once', () => {
  const mounts = mountsOf(
    '/@home /home rw - btrfs /dev/sda2',
    '/@ / rw shared:1 - btrfs /dev/sda2',
    '/x /b rw - xfs /dev/sdb',
    '/ /my\\040data rw - xfs /dev/sdb',
    '/ /var/lib/docker rw - ext4 /dev/sdc',
    '/ /var/lib/kubelet/pods/1/volume rw - ext4 /dev/sdd',
    '/ /hidden rw - ext4 /dev/sde',
    '/ /hidden rw - tmpfs tmpfs',
    '/ /nfs rw - nfs4 server:/x',
    '/ /smb rw - cifs //server/x',
    '/ /opt/image rw - squashfs /dev/loop0',
    '/ /merged rw - overlay overlay',
  );
  expect(mounts.map(({ mountpoint }) => mountpoint)).toEqual(['/', '/my data', '/var/lib/docker']);
  expect(localFilesystems(parseMounts('/dev/vda / ext4 rw 0 0\nproc /proc proc rw 0 0\n'))).toMatchObject([
    { source: '/dev/vda' },
  ]);
});

test("a ZFS pool adds its datasets' use and has its free space once", async () => {
  const figures = { '/': stats(100, 40, 30), '/a': stats(600, 500), '/bb': stats(700, 500) };
  const filesystems = new Filesystems(async (mountpoint) => figures[mountpoint]);
  await filesystems.refresh(mountsOf('/ / rw - ext4 /dev/vda', '/ /a rw - zfs tank/a', '/ /bb rw - zfs tank/b'));
  expect(filesystems.samples).toEqual([
    { device: '/dev/vda', mountpoint: '/', sizeBytes: 100, usedBytes: 60, availableBytes: 30 },
    { device: 'tank', mountpoint: '/a', sizeBytes: 800, usedBytes: 300, availableBytes: 500 },
  ]);
});

test('a pool of many datasets is one filesystem, and those beyond the cap are a problem', async () => {
  const lines = (count: number, line: (at: number) => string) => Array.from({ length: count }, (_, at) => line(at));
  const filesystems = new Filesystems(async () => stats(510, 500));
  await filesystems.refresh(mountsOf(...lines(200, (at) => `/ /tank/${at} rw - zfs tank/${at}`)));
  expect(filesystems).toMatchObject({ samples: [{ device: 'tank', usedBytes: 2000 }], failures: [] });
  await filesystems.refresh(mountsOf(...lines(70, (at) => `/ /disk/${at} rw - xfs /dev/disk${at}`)));
  expect([filesystems.samples.length, filesystems.failures]).toEqual([64, [expect.stringContaining('64 of its 70')]]);
});

test('the first reading waits for the filesystems, however many datasets there are', async () => {
  const host = new FixtureHost();
  const datasets = Array.from({ length: 200 }, (_, at) => `tank/${at}`);
  for (const name of datasets) mkdirSync(join(host.root, name), { recursive: true });
  host.write('proc/self/mountinfo', datasets.map((name) => `1 1 0:1 / /${name} rw - zfs ${name} rw\n`).join(''));
  expect((await checkHost(contextOf(host)))[0].detail).toContain('filesystems: 1');
});

test('a list of mounts that cannot be read leaves the filesystems listed', async () => {
  const host = new FixtureHost();
  const source = createHostSource(contextOf(host), () => host.elapsedMs);
  await eventually(async () => expect((await source.read()).sample.filesystems).toHaveLength(1));
  rmSync(join(host.procRoot, 'self/mountinfo'));
  host.write('proc/self/mountinfo/in-the-way', '');
  for (const seconds of [60, 10]) {
    host.advance(seconds);
    const { sample, problems } = await source.read();
    expect([sample.filesystems.length, problems[0].message]).toEqual([1, expect.stringContaining('mountinfo')]);
  }
  await source.stop();
});

test('a filesystem that hangs is unknown, is asked no more until it answers, and leaves the others', async () => {
  const answers = [];
  const statfs = (mountpoint) =>
    new Promise((resolve) => (mountpoint === '/' ? answers.push(resolve) : resolve(stats(9, 1))));
  const filesystems = new Filesystems(statfs, 10);
  const mounts = mountsOf('/ / rw - ext4 /dev/vda', '/ /data rw - ext4 /dev/vdb');
  const first = filesystems.refresh(mounts);
  expect(filesystems.failures).toEqual([expect.stringContaining('not been measured yet')]);
  await first;
  await filesystems.refresh(mounts);
  expect([answers.length, filesystems.samples.map(({ sizeBytes }) => sizeBytes)]).toEqual([1, [undefined, 9]]);
  expect(filesystems.failures).toEqual(['cannot measure /: it does not answer']);
  answers[0](stats(1, 1));
  await eventually(() => filesystems.refresh(mounts).then(() => expect(answers).toHaveLength(2)));
});
