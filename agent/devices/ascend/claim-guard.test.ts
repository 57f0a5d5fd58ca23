import { mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test } from '@jest/globals';
import { temporaryDir } from '../../../test/support/cleanup.js';
import { deviceHarness, kindsOf, stopSources } from '../../../test/support/device-source.js';
import { fakeNpuSmi } from '../../../test/support/fake-tools.js';
import { FixtureHost } from '../../../test/support/fixture-host.js';
import { runProgram } from '../../../test/support/processes.js';

afterEach(stopSources);

const [ALL, NONE, DOCKER, UNIT] = ['000001ffffffffff', '0000000000000000', '00000000a80425fb', '0000000408080006'];
const ALL_BUT_ONE = '000001fffeffffff';
const mount = (id: number, point = '/', options = 'rw') => `${id} 1 8:1 / ${point} ${options} - ext4 /dev/sda1 rw\n`;
const [HOST_MOUNTS, OWN_MOUNTS] = [mount(20), mount(700)];

function hostWith({
  uid = 0,
  effective = ALL,
  bounding = effective,
  mounts = OWN_MOUNTS,
  firstMounts = HOST_MOUNTS,
  pidNamespace = 4026531836,
  uidMap = '0 0 4294967295',
  hidden = false,
  chipFiles = true,
}) {
  const host = new FixtureHost();
  host.write('proc/self/status', `Uid:\t${uid}\t${uid}\t${uid}\t${uid}\nCapEff:\t${effective}\nCapBnd:\t${bounding}\n`);
  host.write('proc/self/uid_map', `${uidMap}\n`);
  host.write('proc/self/mountinfo', mounts);
  host.write('proc/1/mountinfo', firstMounts);
  if (hidden) rmSync(join(host.procRoot, '1'), { recursive: true });
  mkdirSync(join(host.procRoot, 'self/ns'));
  symlinkSync(`pid:[${pidNamespace}]`, join(host.procRoot, 'self/ns/pid'));
  host.write(chipFiles ? 'dev/davinci0' : 'dev/null', '');
  return { host, devRoot: join(host.root, 'dev') };
}

async function readIn(position, claimAscendChips = false) {
  const { host, devRoot } = hostWith(position);
  const npu = fakeNpuSmi([{}]);
  const { read } = await deviceHarness({ npuSmi: npu.path, devRoot, claimAscendChips }, { procRoot: host.procRoot });
  return { reading: await read(), calls: npu.calls() };
}

const CONTAINER = { firstMounts: OWN_MOUNTS, pidNamespace: 4026532999 };

test.each([
  ['the unit, on the host', { effective: UNIT, mounts: HOST_MOUNTS }],
  ['an ordinary user on the host', { uid: 1000, effective: NONE, bounding: ALL, mounts: HOST_MOUNTS }],
  ['a privileged pod', {}],
  ['a privileged container with its own processes', CONTAINER],
  ['a nested system that has no chips', { ...CONTAINER, effective: ALL_BUT_ONE, chipFiles: false }],
])('%s runs npu-smi', async (_name, position) => {
  expect((await readIn(position)).reading).toMatchObject({ samples: [{ health: 'ok' }], faults: [] });
});

test.each([
  ['a unit with a mount namespace', { effective: UNIT }, 'mount namespace of its own'],
  ['an unprivileged container', { ...CONTAINER, effective: DOCKER }, 'container'],
  ['a nested system that has chips', { ...CONTAINER, effective: ALL_BUT_ONE }, 'container'],
  ['a pod that lacks one capability', { effective: ALL_BUT_ONE }, 'not fully privileged'],
  ['root whose children lose a capability', { bounding: ALL_BUT_ONE }, 'not fully privileged'],
  ['another user than root in a privileged pod', { uid: 1000 }, 'not fully privileged'],
  ['a rootless container', { ...CONTAINER, uidMap: '0 1000 1' }, 'container'],
  [
    'a pod with a read-only memory cgroup',
    { mounts: OWN_MOUNTS + mount(701, '/sys/fs/cgroup/memory', 'ro,nosuid') },
    'privileged',
  ],
  ['a user from whom process 1 is hidden', { uid: 1000, effective: NONE, hidden: true }, 'cannot be compared'],
])('%s runs no npu-smi, and says why', async (_name, position, why) => {
  const { reading, calls } = await readIn(position);
  expect(calls).toEqual([]);
  expect(kindsOf(reading)).toEqual(['ascend-would-claim-chips']);
  expect(reading.problems).toMatchObject([{ message: expect.stringContaining(why) }]);
});

test('chips that were given on purpose are read', async () => {
  const { reading } = await readIn({ ...CONTAINER, effective: DOCKER }, true);
  expect(reading).toMatchObject({ samples: [{ health: 'ok' }], faults: [] });
});

test('no command runs npu-smi from the claiming position', async () => {
  const npu = fakeNpuSmi([{}]);
  const args = [...hostWith({ effective: UNIT }).host.args, '--npu-smi', npu.path, '--nvidia-smi', 'off'];
  args.push('--data-dir', temporaryDir(), '--aggregator', '127.0.0.1:1');
  for (const command of [['snapshot'], ['doctor', '--save', temporaryDir()]]) {
    expect((await runProgram('agent', [...command, ...args])).stdout).toContain("none of Huawei's tools");
  }
  expect(npu.calls()).toEqual([]);
});

test("doctor judges the running agent's position, and not its own", async () => {
  const npu = fakeNpuSmi([{}]);
  const doctorBeside = async (agent, own) => {
    const dataDir = temporaryDir();
    await deviceHarness(
      { npuSmi: npu.path, claimAscendChips: false },
      { dataDir, procRoot: hostWith(agent).host.procRoot },
    );
    const flags = ['--npu-smi', npu.path, '--nvidia-smi', 'off', '--data-dir', dataDir, '--aggregator', '127.0.0.1:1'];
    const { stdout } = await runProgram('agent', ['doctor', ...hostWith(own).host.args, ...flags, '--format', 'json']);
    return JSON.parse(stdout).checks.filter(({ source, outcome }) => source === 'npu-smi' && outcome === 'failed');
  };
  expect(await doctorBeside({ effective: UNIT }, {})).toMatchObject([
    { detail: expect.stringContaining('running agent') },
  ]);
  expect(await doctorBeside({}, { effective: UNIT })).toEqual([]);
});
