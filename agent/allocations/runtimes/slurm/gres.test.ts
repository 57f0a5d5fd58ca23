import { chmodSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { fixtureGpu, watchAllocations } from '../../../../test/support/fixture-allocations.js';
import { cgroupPaths, FixtureHost } from '../../../../test/support/fixture-host.js';

/** nvidia-smi lists /dev/nvidia2, 3, 0 and 1, in that order. The third is a small card for a screen. */
const CARDS = [2, 3, 0, 1].map((minorNumber, index) =>
  fixtureGpu(index, { minorNumber, model: index === 2 ? 'NVIDIA T400' : 'NVIDIA A100 80GB' }),
);
const ALL_FILES = 'Name=gpu File=/dev/nvidia[0-3]\n';
const REVERSED = 'Name=gpu File=/dev/nvidia[3,2,1,0]\n';

/** What a job that was given `gres` holds, by nvidia-smi's index. */
async function held(
  files: object,
  { gres = 'gpu:1(IDX:0)', offered = 'gpu:4(S:0-1)', devices = CARDS, host = new FixtureHost() } = {},
) {
  for (const [path, text] of Object.entries(files)) host.write(path, text);
  const job = `JobId=41 JobName=fit UserId=a(5) GroupId=a(5) Nodes=n1 CPU_IDs=0 Mem=1 GRES=${gres}`;
  host.write('scontrol', `#!/bin/sh\n[ $4 = node ] && echo ' Gres=${offered} State=MIXED' || echo '${job}'\n`);
  chmodSync(join(host.root, 'scontrol'), 0o755);
  host.addCgroup(cgroupPaths.slurm(41));
  const { next } = await watchAllocations(host, { scontrol: join(host.root, 'scontrol') });
  const { devices: reservations, unmatchedDeviceId } = (await next(devices)).of('fit');
  const words = reservations.map(({ deviceId, sliceId, fraction, guess }) =>
    [devices.findIndex(({ id }) => id === deviceId), sliceId, fraction, guess && 'guessed']
      .filter((word) => word === 0 || word)
      .join(' '),
  );
  return unmatchedDeviceId ? 'unmatched' : words.join(', ');
}

test.each([
  ['in /etc', { 'etc/slurm/gres.conf': ALL_FILES }],
  ['configless, beside a stale one', { 'run/slurm/conf/gres.conf': ALL_FILES, 'etc/slurm/gres.conf': REVERSED }],
  ["only in slurmd's cache", { 'var/spool/slurmd/conf-cache/gres.conf': ALL_FILES }],
  [
    'in an included file',
    { 'opt/slurm/etc/gres.conf': 'Include parts/a.conf\n', 'opt/slurm/etc/parts/a.conf': ALL_FILES },
  ],
  [
    'where slurmd was told',
    {
      'run/slurmd.pid': '77\n',
      'proc/77/cmdline': 'slurmd\0-f\0/site/slurm.conf\0',
      'site/gres.conf': ALL_FILES,
      'etc/slurm/gres.conf': REVERSED,
    },
  ],
])('gres.conf is found %s', async (_, files) => expect(await held(files)).toBe('2'));

test("the configless link is followed under the host's root", async () => {
  const host = new FixtureHost();
  mkdirSync(join(host.root, 'run/slurm'), { recursive: true });
  symlinkSync('/scratch/spool/conf-cache', join(host.root, 'run/slurm/conf'));
  expect(await held({ 'scratch/spool/conf-cache/gres.conf': ALL_FILES }, { host })).toBe('2');
});

test.each([
  [
    '# cards\nNodeName=n[1-2] Name=gpu \\\n File=/dev/nvidia[2-3]\r\nNodeName=n3 Name=gpu File=/dev/nvidia0\n',
    'gpu:2',
    '0',
  ],
  ['AutoDetect=nvml', 'gpu:4', '0'],
  [`AutoDetect=nvml\n${ALL_FILES}`, 'gpu:4', '0'],
  ['AutoDetect=nvml\nName=gpu File=/dev/nvidia[1,3]', 'gpu:2', '1'],
  ['AutoDetect=nvml', 'gpu:2', '2'],
  ['AutoDetect=nvidia', 'gpu:4', '2'],
  [`AutoDetect=nvidia\n${REVERSED}`, 'gpu:4', '2'],
  ['AutoDetect=nvidia', 'gpu:a100:3', '3'],
  [`NodeName=n1 AutoDetect=off ${REVERSED}AutoDetect=nvml`, 'gpu:4', '1'],
  ['Name=gpu Type=t400 File=/dev/nvidia0\nName=gpu Type=a100 File=/dev/nvidia[1-3]', 'gpu:a100:3,gpu:t400:1', '3'],
  ['AutoDetect=rsmi', 'gpu:4', ''],
  ['AutoDetect=something-new', 'gpu:4', '0 guessed'],
  ['Include missing.conf', 'gpu:4', '0 guessed'],
  ['Name=gpu File=/dev/nvidia7', 'gpu:1', 'unmatched'],
])('under %j, on a node with %s, index 0 is "%s"', async (config, offered, card) =>
  expect(await held({ 'etc/slurm/gres.conf': config }, { offered })).toBe(card),
);

test('without gres.conf an index is a guess, unless every way of numbering agrees', async () => {
  const devices = [0, 1, 2, 3].map((index) => fixtureGpu(index));
  expect([await held({}), await held({}, { devices }), await held({}, { devices, offered: 'gpu:2' })]).toEqual([
    '0 guessed',
    '0',
    '0 guessed',
  ]);
});

test.each([
  ['shard:2(IDX:1)', 'gpu:4,shard:32(S:0)', '', '3 0.25'],
  ['shard:a100:2(IDX:1)', 'gpu:4,shard:20', 'Name=shard Count=4 File=/dev/nvidia1', '3 0.5'],
  ['shard:3(0/8,1/8,0/8,2/4)', 'gpu:4', '', '3 0.125, 1 0.5'],
  ['mps:50(IDX:0)', 'gpu:4,mps:400', '', '2 0.5'],
  ['mps:(null):128(IDX:0)', 'gpu:4,mps:1K', '', '2 0.5'],
  ['shard:2(IDX:1)', 'gpu:4', '', '3 guessed'],
  ['gpu(CNT:2)', 'gpu:4', '', 'unmatched'],
  ['gpu:a100:2(IDX:0,3),nic:1(IDX:1),bandwidth(CNT:5)', 'gpu:4', '', '2, 1'],
])('%s, of %s with %j, holds "%s"', async (gres, offered, config, cards) =>
  expect(await held({ 'etc/slurm/gres.conf': ALL_FILES + config }, { gres, offered })).toBe(cards),
);

test('a MIG instance that gres.conf lists by its files is that instance', async () => {
  const slices = [1, 2].map((gpuInstanceId) => ({ id: `MIG-${gpuInstanceId}`, gpuInstanceId }));
  const files = {
    'etc/slurm/gres.conf':
      'Name=gpu MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap21,/dev/nvidia-caps/nvidia-cap22',
    'proc/driver/nvidia-caps/mig-minors': 'gpu0/gi1/access 12\ngpu0/gi2/access 21\ngpu0/gi2/ci0/access 22\n',
  };
  expect(await held(files, { offered: 'gpu:1', devices: [fixtureGpu(0, { slices })] })).toBe('0 MIG-2');
});

test("Ascend chips follow gres.conf's files too", async () => {
  const devices = [0, 1].map((index) => fixtureGpu(index, { vendor: 'ascend', physicalId: index }));
  const files = { 'etc/slurm/gres.conf': 'Name=npu File=/dev/davinci1' };
  expect(await held(files, { gres: 'npu:1(IDX:0)', offered: 'npu:1', devices })).toBe('1');
});
