import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test } from '@jest/globals';
import { temporaryDir } from '../../test/support/cleanup.js';
import { deviceHarness, kindsOf, stopSources } from '../../test/support/device-source.js';
import { fakeNpuSmi, fakeNvidiaSmi, gpuUuid, npuTable } from '../../test/support/fake-tools.js';
import { parseNpuSmi } from './ascend/chip.js';

// A read that fails, or is cut short, must not pass for an empty list or a zero.

afterEach(stopSources);

const readOnce = async (settings: object) => (await deviceHarness(settings)).read();
const saying = (text: string) => [{ message: expect.stringContaining(text) }];

test.each([
  ['a phrase', 'Not Supported\n'],
  ['a row with no pid', `${gpuUuid(0)}, [N/A], [N/A]\n`],
  ['a row with no card', '[N/A], 77, 100\n'],
  ['a row of another shape', `${gpuUuid(0)}, 77\n`],
])('%s in place of the processes does not make a GPU idle', async (_what, output) => {
  const nvidia = fakeNvidiaSmi([{}]);
  nvidia.answer('--query-compute-apps', output);
  expect((await readOnce({ nvidiaSmi: nvidia.path })).samples).toMatchObject([{ processesKnown: false }]);
});

test.each([
  ['is killed', 'kill -9 $$', 'killed by SIGKILL'],
  ['prints without end', 'yes', 'printed more than'],
])('the list of a tool that %s is not taken for whole', async (_how, ending, why) => {
  const path = join(temporaryDir(), 'nvidia-smi');
  writeFileSync(path, `#!/bin/sh\necho 'GPU 0: Test (UUID: GPU-a)'\n${ending}\n`, { mode: 0o755 });
  expect(await readOnce({ nvidiaSmi: path })).toMatchObject({ samples: [], faults: saying(why) });
});

test('without the list of fields, the faults that go unseen are named', async () => {
  const nvidia = fakeNvidiaSmi([{}]);
  nvidia.answer('--help-query-gpu', 'no\n', 2);
  expect((await readOnce({ nvidiaSmi: nvidia.path })).problems).toMatchObject(saying('memory errors'));
});

test('a chip whose vNPUs cannot be asked for is not known to be idle', async () => {
  const devRoot = temporaryDir();
  writeFileSync(join(devRoot, 'vdavinci100'), '');
  const { until } = await deviceHarness({ npuSmi: fakeNpuSmi([{}]).path, devRoot });
  expect(await until(({ problems }) => problems.length > 0)).toMatchObject({
    samples: [{ utilizationPercent: undefined }],
    problems: saying('vNPUs may be missed on npu-0-0'),
  });
});

test('a full table of processes that cannot be completed says so', async () => {
  const processes = Array.from({ length: 8 }, (_, at) => ({ pid: 5_000_000 + at, memoryMib: 1 }));
  const { until } = await deviceHarness({ npuSmi: fakeNpuSmi([{ processes }]).path });
  expect((await until(({ problems }) => problems.length > 0)).problems).toMatchObject(saying('only 8 processes'));
});

test("a process's row that cannot be read does not make its chip idle", () => {
  const table = npuTable([{ processes: [{ pid: 4321, memoryMib: 1 }] }, {}]).replace('4321', 'NA');
  expect(parseNpuSmi(table).devices.map(({ sample }) => sample.processesKnown)).toEqual([false, true]);
});

test('a table with a failing exit status is doubted aloud', async () => {
  const npu = fakeNpuSmi([{}]);
  npu.answer('info', npuTable([{}]), 1);
  expect((await readOnce({ npuSmi: npu.path })).problems).toMatchObject(saying('status 1'));
});

test('devices past the cap are counted', async () => {
  const reading = await readOnce({ npuSmi: fakeNpuSmi(Array(260).fill({})).path });
  expect(reading.problems).toMatchObject(saying('only 256 of 260 devices'));
  expect(kindsOf(reading)).toEqual([]);
});
