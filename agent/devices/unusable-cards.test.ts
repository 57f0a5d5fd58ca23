import { appendFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test } from '@jest/globals';
import { temporaryDir } from '../../test/support/cleanup.js';
import { deviceHarness, kindsOf, stopSources } from '../../test/support/device-source.js';
import { fakeNpuSmi, fakeNvidiaSmi, gpuUuid } from '../../test/support/fake-tools.js';
import { FixtureHost } from '../../test/support/fixture-host.js';
import { runProgram } from '../../test/support/processes.js';
import { sendControl } from './control.js';

afterEach(stopSources);

const NO_TOOL = '/no/such/tool';
const GPU = { vendor: '0x10de', device: '0x2330', class: '0x030200' };
const NPU = { vendor: '0x19e5', device: '0xd802', class: '0x120000' };

class CardHost extends FixtureHost {
  constructor(uptimeSeconds = 1_728_000) {
    super();
    this.write('proc/uptime', `${uptimeSeconds}.00 1.00\n`);
  }

  inModule(bus: string, excluded = 'No') {
    this.write(`proc/driver/nvidia/gpus/0000:${bus}:00.0/information`, `GPU Excluded:\t ${excluded}\n`);
    return this;
  }

  onBus(bus: string, ids: object, links: Record<string, string> = {}) {
    const folder = `sys/bus/pci/devices/0000:${bus}:00.0`;
    for (const [name, id] of Object.entries(ids)) this.write(`${folder}/${name}`, `${id}\n`);
    for (const [name, target] of Object.entries(links)) symlinkSync(`../${target}`, join(this.root, folder, name));
    return this;
  }

  withChipFiles(...ids: number[]) {
    for (const id of ids) this.write(`dev/davinci${id}`, '');
    return this;
  }

  watch(settings: object, dataDir?: string) {
    const { procRoot, sysRoot, root } = this;
    return deviceHarness({ devRoot: join(root, 'dev'), ...settings }, { procRoot, sysRoot, dataDir });
  }

  async read(settings: object) {
    return (await this.watch(settings)).read();
  }
}

describe("the kernel's cards against the tool's", () => {
  test.each([
    ["in NVIDIA's module", () => new CardHost().inModule('01'), 'nvidia', '0000:01:00.0'],
    ['on the bus with no driver', () => new CardHost().onBus('01', GPU), 'nvidia', '0000:01:00.0'],
    ['on the bus, of Ascend', () => new CardHost().onBus('c1', NPU), 'ascend', '0000:c1:00.0'],
    ["with Ascend's device file", () => new CardHost().withChipFiles(3), 'ascend', '/dev/davinci3'],
  ])('a card %s and no tool is a fault', async (_where, host, vendor, name) => {
    const { faults } = await host().read({ nvidiaSmi: NO_TOOL, npuSmi: NO_TOOL });
    expect(faults).toMatchObject([{ kind: `${vendor}-tool-missing`, message: expect.stringContaining(name) }]);
  });

  test("what is not this host's to measure is no fault", async () => {
    const host = new CardHost()
      .onBus('01', GPU, { driver: 'vfio-pci' })
      .onBus('02', GPU, { driver: 'nouveau' })
      .onBus('03', GPU, { physfn: 'parent' })
      .onBus('04', { ...GPU, class: '0x068000' })
      .onBus('05', GPU, { driver: 'nvidia' })
      .inModule('05', 'Yes')
      .onBus('75', { ...NPU, device: '0xa250' });
    expect((await host.read({ nvidiaSmi: NO_TOOL, npuSmi: NO_TOOL })).faults).toEqual([]);
  });

  test('a card that the tool leaves out is a fault until it is listed, and the others stay well', async () => {
    const [nvidia, npu] = [fakeNvidiaSmi([{}]), fakeNpuSmi([{}])];
    const host = new CardHost().inModule('01').inModule('02').onBus('c1', NPU).onBus('c2', NPU);
    const { read, until } = await host.watch({ nvidiaSmi: nvidia.path, npuSmi: npu.path });
    expect(await read()).toMatchObject({
      samples: [{ health: 'ok' }, { health: 'ok' }],
      faults: [
        { kind: 'nvidia-devices-unlisted', message: expect.stringContaining('1 device (0000:02:00.0)') },
        { kind: 'ascend-devices-unlisted', message: expect.stringContaining('1 device (0000:c2:00.0)') },
      ],
    });
    nvidia.set([{}, {}]);
    npu.set([{}, {}]);
    await until(({ faults, problems }) => faults.length + problems.length === 0);
  });

  test('a lost card is one fault, and other bus ids than the kernel has are none', async () => {
    const host = new CardHost().inModule('a1').inModule('a2');
    expect(kindsOf(await host.read({ nvidiaSmi: fakeNvidiaSmi([{}, { lost: true }]).path }))).toEqual(['device-lost']);
  });

  test('a list that cannot be read is not an empty one', async () => {
    const host = new CardHost();
    host.write('proc/driver/nvidia/gpus', 'not a folder');
    const { faults, problems } = await host.read({ nvidiaSmi: fakeNvidiaSmi([]).path });
    expect(faults).toMatchObject([{ kind: 'nvidia-no-devices' }]);
    expect(problems).toContainEqual({ source: 'nvidia-smi', message: expect.stringContaining('cannot be listed') });
  });

  test('doctor fails such a host', async () => {
    const host = new CardHost().inModule('01').inModule('02').onBus('c1', NPU);
    const tools = ['--nvidia-smi', fakeNvidiaSmi([{}]).path, '--npu-smi', 'no-such-tool', '--kernel-log', 'off'];
    const flags = ['--data-dir', temporaryDir(), '--aggregator', '127.0.0.1:1', '--format', 'json'];
    const { checks } = JSON.parse((await runProgram('agent', ['doctor', ...host.args, ...tools, ...flags])).stdout);
    expect(checks.filter(({ source, outcome }) => source.endsWith('-smi') && outcome === 'failed')).toMatchObject([
      { detail: expect.stringContaining('0000:02:00.0') },
      { detail: expect.stringContaining('0000:c1:00.0') },
    ]);
  });
});

describe('the NVLink fabric', () => {
  const inFabric = (state: string, status: string, summary = 'N/A') => ({
    fields: { 'fabric.state': state, 'fabric.status': status, 'fabric.health.summary': summary },
  });

  test('a GPU outside it has failed, and one that is registered or has no fabric is well', async () => {
    const nvidia = fakeNvidiaSmi([
      inFabric('In Progress', 'N/A'),
      inFabric('Not Started', '[N/A]'),
      inFabric('Completed', 'Unknown Error'),
      inFabric('Completed', 'Success', 'Unhealthy'),
      inFabric('Completed', 'Success', 'Healthy'),
      inFabric('N/A', 'N/A'),
      inFabric('Not Supported', 'Success'),
    ]);
    const reading = await new CardHost().read({ nvidiaSmi: nvidia.path });
    expect(reading.samples.map(({ health }) => health).join(' ')).toBe('failed failed failed warning ok ok ok');
    expect(kindsOf(reading)).toEqual([
      'fabric-unregistered',
      'fabric-unregistered',
      'fabric-failed',
      'fabric-degraded',
    ]);
  });

  test('registering takes a while after a boot', async () => {
    const host = new CardHost(90);
    const { read } = await host.watch({ nvidiaSmi: fakeNvidiaSmi([inFabric('In Progress', 'N/A')]).path });
    expect((await read()).faults).toEqual([]);
    host.write('proc/uptime', '900.00 1.00\n');
    expect(kindsOf(await read())).toEqual(['fabric-unregistered']);
  });

  test('is read from the XML where the fast query lacks it', async () => {
    const nvidia = fakeNvidiaSmi([{}]);
    const fabric = '<fabric><state>Completed</state><status>Unknown Error</status></fabric>';
    nvidia.answer(
      '-q -x',
      `<nvidia_smi_log><gpu id="0000:01:00.0"><uuid>${gpuUuid(0)}</uuid>${fabric}</gpu></nvidia_smi_log>`,
    );
    expect(kindsOf(await new CardHost().read({ nvidiaSmi: nvidia.path }))).toEqual(['fabric-failed']);
  });
});

describe('accepting one device', () => {
  test("leaves another card's Xid and another missing card as they are", async () => {
    const [dataDir, host] = [temporaryDir(), new CardHost().inModule('01').inModule('02').inModule('03')];
    host.write('kmsg', '');
    const nvidia = fakeNvidiaSmi([{}, {}, {}]);
    const settings = { nvidiaSmi: nvidia.path, kernelLog: join(host.root, 'kmsg') };
    await (await host.watch(settings, dataDir)).until(({ samples }) => samples[2]?.health === 'ok');
    await stopSources();
    nvidia.set([{}]);
    const { until, read } = await host.watch(settings, dataDir);
    await until(({ samples }) => samples[0].health === 'ok');
    appendFileSync(settings.kernelLog, '4,2,9000000,-;NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.\n');
    const faults = async () => (await read()).faults.map(({ kind, deviceId }) => `${kind} ${deviceId}`);
    const [xid, second, third] = [
      `xid-79 ${gpuUuid(0)}`,
      `device-missing ${gpuUuid(1)}`,
      `device-missing ${gpuUuid(2)}`,
    ];
    expect(await faults()).toEqual([xid, second, third]);

    const accept = (device: string) => runProgram('agent', ['devices', 'accept', device, '--data-dir', dataDir]);
    expect(await accept('GPU-nonsense')).toMatchObject({ code: 1, stderr: expect.stringContaining(gpuUuid(2)) });
    expect(await accept(gpuUuid(2))).toMatchObject({ code: 0 });
    expect(await faults()).toEqual([xid, second]);
    expect(await sendControl(dataDir, { action: 'accept-one', device: '0' })).toMatchObject({ ok: true });
    expect(await faults()).toEqual([second]);
  });

  test('a card that is left out on purpose stays accepted across a restart', async () => {
    const [dataDir, host] = [temporaryDir(), new CardHost().inModule('01').inModule('02').inModule('03')];
    const settings = { nvidiaSmi: fakeNvidiaSmi([{}]).path };
    const first = await host.watch(settings, dataDir);
    await first.until(({ faults }) => faults[0]?.message.includes('2 devices'));
    await sendControl(dataDir, { action: 'accept-one', device: '0000:03:00.0' });
    expect((await first.read()).faults).toMatchObject([{ message: expect.stringContaining('(0000:02:00.0)') }]);
    await sendControl(dataDir, { action: 'accept' });
    await stopSources();
    const { until } = await host.watch(settings, dataDir);
    expect((await until(({ samples }) => samples[0].health === 'ok')).faults).toEqual([]);
  });

  test('an index that two devices have is refused', async () => {
    const dataDir = temporaryDir();
    const { until } = await new CardHost().watch(
      { nvidiaSmi: fakeNvidiaSmi([{}]).path, npuSmi: fakeNpuSmi([{}]).path },
      dataDir,
    );
    await until(({ samples }) => samples.length === 2);
    expect(await sendControl(dataDir, { action: 'accept-one', device: '0' })).toMatchObject({
      ok: false,
      message: expect.stringContaining('npu-0-0'),
    });
  });
});
