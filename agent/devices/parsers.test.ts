import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { MIB } from '../../common/units.js';
import { parseNpuSmi } from './ascend/chip.js';
import { parseBoardPower, parseHealthErrors, parseMap, parseProcessMemory, parseVnpus } from './ascend/queries.js';
import { type Parsed, withHealth } from './device.js';
import { parseInformation } from './nvidia/driver-files.js';
import { chooseFields } from './nvidia/fields.js';
import { describeSlices } from './nvidia/mig.js';
import { parseNvidiaSmi } from './nvidia/parse.js';
import { parseXid } from './nvidia/xid.js';
import { Scrubber } from './scrub.js';

const FIXTURES = new URL('fixtures/', import.meta.url);
const fixture = (name: string) => readFileSync(new URL(name, FIXTURES), 'utf8');
const parserOf = (name: string) => (name.startsWith('npu') ? parseNpuSmi : parseNvidiaSmi);
const flat = ({ devices }: Parsed) =>
  devices.map(({ facts, sample, faults }) => ({
    ...facts,
    ...withHealth(sample, faults, 'silent'),
    kinds: faults.map(({ kind }) => kind),
  }));
const nvidia = (text: string) => flat(parseNvidiaSmi(text));

describe('nvidia-smi', () => {
  test('XML is read by whole paths, whatever a process calls itself', () => {
    expect(nvidia(fixture('query.xml'))).toMatchObject([
      {
        model: 'NVIDIA Test & Co',
        minorNumber: 3,
        health: 'ok',
        utilizationPercent: 87,
        memoryUsedBytes: 40213 * MIB,
        powerWatts: 512.25,
        powerLimitWatts: 700,
        coreClockMhz: 1755,
        throttleReasons: ['power-cap'],
        eccCorrectedErrors: 42,
        eccUncorrectedErrors: 0,
        processes: [{ pid: 31337, memoryBytes: 40100 * MIB }],
      },
    ]);
  });

  test('a loop of XML gives its last whole document', () => {
    const xml = fixture('query.xml');
    const looped = xml + xml.replace('87 %', '5 %') + xml.replace('87 %', '6 %').slice(0, -200);
    expect(nvidia(looped)).toMatchObject([{ utilizationPercent: 5 }]);
  });

  test('text and pmon', () => {
    expect(nvidia(fixture('query.txt'))).toMatchObject([
      { powerWatts: 301.75, kinds: ['thermal-slowdown'], processes: [{ pid: 31337 }, { graphicsOnly: true }] },
    ]);
    expect(nvidia(fixture('pmon.txt'))).toMatchObject([
      { processes: [{ utilizationPercent: 64, memoryBytes: 6100 * MIB }, { utilizationPercent: 0 }] },
      { processes: [] },
    ]);
  });

  test.each([
    '[N/A]',
    'N/A',
    '',
    '[Not Supported]',
    '[Function Not Found]',
    '[Requested functionality has been deprecated]',
    '[Unknown Error]',
    '[Insufficient Permissions]',
    '4294967295 W',
    '12 MiB',
    '-1 W',
  ])('a cell of "%s" is unknown, and alone is no fault', (cell) => {
    expect(nvidia(`index, power.draw [W], temperature.gpu\n0, ${cell}, 40\n`)).toMatchObject([
      { powerWatts: undefined, temperatureCelsius: 40, health: 'ok' },
    ]);
  });

  test.each([
    ['utilization.gpu', '[GPU is lost]', 'failed', ['device-lost']],
    ['fan.speed', '[GPU requires reset]', 'failed', ['needs-reset']],
    ['gpu_recovery_action', 'None', 'ok', []],
    ['gpu_recovery_action', 'Reboot', 'failed', ['recovery-action']],
    ['gpu_recovery_action', 'Drain and Reset', 'warning', ['recovery-action']],
    ['reset_status.reset_required', 'Yes', 'failed', ['recovery-action']],
    ['remapped_rows.failure', 'Yes', 'failed', ['remap-failed']],
    ['retired_pages.pending', 'Yes', 'warning', ['remap-pending']],
    ['ecc.errors.uncorrected.volatile.total', '2', 'warning', ['ecc-uncorrectable']],
    ['ecc.errors.uncorrected.aggregate.total', '2', 'ok', []],
    ['clocks_throttle_reasons.active', '0x0000000000000005', 'ok', []],
    ['clocks_throttle_reasons.active', '0x0000000000000020', 'warning', ['thermal-slowdown']],
    ['clocks_event_reasons.active', '0x8000000000000088', 'warning', ['hardware-slowdown']],
  ])('%s of %s is %s', (field, cell, health, kinds) => {
    expect(nvidia(`index, ${field}, temperature.gpu\n0, ${cell}, 40\n`)).toMatchObject([{ health, kinds }]);
  });

  test('rows that do not name their card are told apart by place', () => {
    const header = 'name, memory.used [MiB]\n';
    const used = (text: string) => nvidia(text).map(({ memoryUsedBytes }) => memoryUsedBytes / MIB);
    expect(used(`${header}T4, 1 MiB\nT4, 2 MiB`)).toEqual([1, 2]);
    expect(used(`${header}T4, 1 MiB\nT4, 2 MiB\n${header}T4, 3 MiB\nT4, 4 MiB\n`)).toEqual([3, 4]);
  });

  test('a stray line with as many commas as a row is no card', () => {
    expect(nvidia('index, temperature.gpu\n0, 40\nXid, 13\n,\n0, 41\n')).toMatchObject([{ temperatureCelsius: 41 }]);
  });

  test.each([
    ['index, gpu_util, mem_used\n0, 55, 1000\n', 'gpu_util, mem_used'],
    ['Index, Utilization.GPU [%], temperature.gpu\n3, 55, 40\n', 'Index, Utilization.GPU [%]'],
    ['gpu, name, gpu.utilization\n3, T4, 55\n', 'gpu, gpu.utilization'],
    ['index, memory.used [GiB], power.draw [mW]\n0, 12, 70000\n', 'memory.used [GiB], power.draw [mW]'],
    ['gpu_uuid, pid, used_gpu_memory [GiB]\nGPU-a, 7, 12\n', 'used_gpu_memory [GiB]'],
  ])('reworded columns are named, and not read: %j', (csv, named) => {
    const { devices, problems } = parseNvidiaSmi(csv);
    expect(problems).toEqual([`columns that nvidia-smi does not name this way were left out: ${named}`]);
    expect(devices).toHaveLength(1);
    const { utilizationPercent, memoryUsedBytes, powerWatts, processes } = devices[0].sample;
    expect(utilizationPercent ?? memoryUsedBytes ?? powerWatts ?? processes[0]?.memoryBytes).toBeUndefined();
  });

  test.each([
    ['index, temperature.gpu\n0.0, 40\n1.0, 41\n', '2 rows', '0.0, 40'],
    ['index, power.draw [W]\n0, 70.12 W\n1, 70,12 W\n', '1 row', '1, 70,12 W'],
    ['gpu_uuid, pid\nGPU-a, 4242.0\n', '1 row', 'GPU-a, 4242.0'],
  ])('rows that were rewritten are counted: %j', (csv, count, example) => {
    expect(parseNvidiaSmi(csv).problems).toEqual([
      `left out ${count} that nvidia-smi would not write, such as: ${example}`,
    ]);
  });

  test("the tool's other columns, and a prompt between two runs, are no problem", () => {
    const run = 'hostname, index, memory.free [MiB], pstate, power.draw [W]\nn1, 0, 5 MiB, P0, 70.12 W\n';
    const prompt = 'n1$ nvidia-smi --query-gpu=hostname,index,memory.free,pstate,power.draw --format=csv\n';
    expect(parseNvidiaSmi(prompt + run + prompt + run).problems).toEqual([]);
  });

  test('cards that share a UUID stay two cards', () => {
    expect(nvidia('index, uuid\n0, GPU-a\n1, GPU-a\n').map(({ id }) => id)).toEqual(['GPU-a', 'GPU-a#2']);
  });

  test('a unified-memory part has no memory of its own', () => {
    expect(nvidia('name, memory.total [MiB], temperature.gpu\nNVIDIA GB10, [N/A], 40\n')).toMatchObject([
      { memoryKind: 'unified', memoryTotalBytes: undefined, health: 'ok' },
    ]);
  });

  test('the infoROM warning belongs to its card', () => {
    const csv = 'pci.bus_id, temperature.gpu\n00000000:0A:00.0, 40\n00000000:0B:00.0, 41\n';
    const devices = nvidia(`${csv}WARNING: infoROM is corrupted at gpu 0000:0B:00.0\n`);
    expect(devices.map(({ kinds }) => kinds)).toEqual([[], ['inforom-corrupted']]);
  });

  test.each([
    ['GPU 0000:3B:00.0: GPU is lost.', 0],
    ['GPU0000:3B:00.0: Unknown Error', 0],
    ['GPU2: 0000:3B:00.0: Unknown Error', 2],
  ])('no handle for %s', (rest, index) => {
    expect(nvidia(`Unable to determine the device handle for ${rest}\n`)).toMatchObject([
      { index, pciBusId: '0000:3B:00.0', health: 'failed' },
    ]);
  });

  test('compute instances that share memory count it once', () => {
    const shared = { gpuInstanceId: 1, memoryTotalBytes: 40, memoryUsedBytes: 10 };
    const instances = [0, 1].map((index) => ({ ...shared, index, profile: `${index + 1}c.3g.40gb` }));
    expect(describeSlices('g', 'A100', instances, 80)).toMatchObject({
      facts: [1, 2].map((slices) => ({ fraction: slices / 7, memoryTotalBytes: 20 })),
      samples: [{ memoryUsedBytes: 5 }, { memoryUsedBytes: 5 }],
    });
  });

  test('fields are asked for as the driver spells them', () => {
    const help = '"index"\n"Enabled" means on.\n"clocks_throttle_reasons.active"\n"clocks.current.sm" or "clocks.sm"\n';
    expect(chooseFields(help)).toEqual(['index', 'clocks.sm', 'clocks_throttle_reasons.active']);
  });

  test("the driver's own file gives the minor number", () => {
    const text = 'Model: \t\t Test\nGPU UUID: \t GPU-????????-????\nDevice Minor: \t 6\n';
    expect(Object.fromEntries(parseInformation(text))).toEqual({ name: 'Test', minor_number: '6' });
  });
});

describe('npu-smi', () => {
  test('each layout is read by its headers', () => {
    expect(flat(parseNpuSmi(fixture('npu-a3.txt')))).toMatchObject([
      {
        id: 'npu-3-0',
        physicalId: 6,
        logicalId: undefined,
        driverVersion: '25.1.1',
        memoryUsedBytes: 61234 * MIB,
        processes: [{ pid: 31337, memoryBytes: 58100 * MIB }, { pid: 31338 }],
      },
      { id: 'npu-3-1', health: 'failed', powerWatts: undefined, processesKnown: true, processes: [] },
    ]);
    expect(flat(parseNpuSmi(fixture('npu-310p.txt')))).toMatchObject([
      { id: 'npu-2048-0', logicalId: 1, pciBusId: '', memoryKind: 'ddr', health: 'unknown', processesKnown: false },
    ]);
    expect(flat(parseNpuSmi(fixture('npu-950.txt')))).toMatchObject([
      { id: 'npu-2-0', chipId: undefined, logicalId: 2, utilizationPercent: 76, processes: [{ pid: 31337 }] },
    ]);
  });

  test('a warning after the table is a problem, and costs no chip', () => {
    const parsed = parseNpuSmi(
      `${fixture('npu-a3.txt')}[WARNING]The driver package may not be completely installed.\n`,
    );
    expect(parsed).toMatchObject({
      devices: { length: 2 },
      problems: [expect.stringContaining('completely installed')],
    });
  });

  test.each([
    ['memory(MB)        |', 'memory(MB)'],
    ['| 2                    | 31337 ', '| 31337 '],
  ])('a process table that cannot be read (%s) does not make a chip idle', (whole, damaged) => {
    const text = fixture('npu-950.txt').replace(whole, damaged);
    expect(flat(parseNpuSmi(text))).toMatchObject([{ processesKnown: false }]);
  });

  test('a chip outdoors can be below freezing', () => {
    expect(flat(parseNpuSmi(fixture('npu-310p.txt').replace(' 52 ', ' -7 ')))[0].temperatureCelsius).toBe(-7);
  });

  test('HBM that cannot be read is not replaced by DDR', () => {
    const text = fixture('npu-a3.txt').replace(/0 +\/ 0 +61234\/ 65536/, '100 / 15000  NA / NA');
    expect(flat(parseNpuSmi(text))[0]).toMatchObject({ memoryTotalBytes: undefined, utilizationPercent: 93 });
  });

  test("a chip never takes its neighbour's row", () => {
    const parsed = parseNpuSmi(fixture('npu-a3.txt').replace(/^\| 0 +6 .*\n/m, ''));
    expect(flat(parsed)).toMatchObject([{ id: 'npu-3-1', utilizationPercent: 15 }]);
    expect(parsed.problems).toHaveLength(1);
  });
});

test.each([
  ['NVRM: Xid (PCI:0000:3b:00): 43, pid=5, name=x, Ch 00000008', 43, 'info', true],
  ['NVRM: Xid (0000:3B:00): 48, An uncorrectable double bit error', 48, 'warning', false],
  ['NVRM: Xid (PCI:0000:3b:00 GPU-I:05 GPU-CI:00): 94, pid=5, Contained', 94, 'warning', true],
  ['NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.', 79, 'critical', false],
  ['NVRM: Xid (PCI:0000:3b:00): 145, RLW Nonfatal XC0', 145, 'warning', false],
  ['NVRM: Xid (PCI:0000:3b:00): 149, NETIR Fatal XC0', 149, 'critical', false],
  [
    'NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)',
    154,
    'critical',
    false,
  ],
  ['NVRM: Xid (PCI:0000:3b:00): 999, new', 999, 'warning', true],
])('%s', (line, code, severity, momentary) => {
  expect(parseXid(line)).toMatchObject({ address: '0000:3b:00', code, severity, momentary });
});

test('scrubbing takes out names, serials and UUIDs, and leaves the readings', () => {
  const scrubber = new Scrubber();
  for (const name of ['query.xml', 'query.csv', 'pmon.txt', 'npu-a3.txt', 'npu-950.txt']) {
    const scrubbed = scrubber.scrub(fixture(name));
    expect(scrubbed).not.toMatch(/python|trainer|Xorg|a\|b|1320000000123|aaaaaaaa|bbbbbbbb/);
    expect(numbers(parserOf(name)(scrubbed))).toEqual(numbers(parserOf(name)(fixture(name))));
  }
});

/** Every reading, as "device place, field, value". */
function numbers({ devices }: Parsed): string[] {
  const of = (owner: string, values: object) =>
    Object.entries(values).flatMap(([field, value]) => (typeof value === 'number' ? `${owner} ${field} ${value}` : []));
  return devices.flatMap(({ sample }, at) => [
    ...of(`${at}`, sample),
    ...sample.processes.flatMap((process) => of(`${at}/${process.pid}`, process)),
  ]);
}

describe.each(readdirSync(FIXTURES))('damage to %s', (name) => {
  const [text, parse] = [fixture(name), parserOf(name)];
  const truth = numbers(parse(text));
  const options = { seed: 20260101, numRuns: 300 };

  test('cut at any point, it gives only true numbers', () => {
    expect(truth.length).toBeGreaterThan(3);
    const invented = Array.from(text, (_, length) => numbers(parse(text.slice(0, length)))).flat();
    expect(invented.filter((number) => !truth.includes(number))).toEqual([]);
  });

  test('with lines lost, repeated or mixed with noise, it gives only true numbers', () => {
    const noise = fc.string({ unit: fc.constantFrom(...'abz |,:<>/[]#-%\0\u00e9'), maxLength: 30 });
    const edit = fc.tuple(fc.nat(), fc.constantFrom('lose', 'repeat', 'noise'), noise);
    const anyOwner = (number: string) => number.replace(/^\S+ /, '');
    const property = fc.property(fc.array(edit, { minLength: 1, maxLength: 3 }), (edits) => {
      const lines = text.trimEnd().split('\n');
      for (const [place, how, junk] of edits) {
        const at = place % lines.length;
        if (how === 'lose') lines.splice(at, 1);
        else lines.splice(at, 0, how === 'repeat' ? lines[at] : junk);
      }
      const found = numbers(parse(`${lines.join('\n')}\n`)).map(anyOwner);
      // An ECC total is a sum, which a lost or repeated line changes.
      expect(truth.map(anyOwner)).toEqual(expect.arrayContaining(found.filter((each) => !each.startsWith('ecc'))));
    });
    fc.assert(property, options);
  });

  test('with bytes garbled, no parser throws or gives an impossible number', () => {
    const splice = fc.tuple(fc.nat(text.length), fc.nat(20), fc.string({ unit: 'binary-ascii', maxLength: 8 }));
    const property = fc.property(fc.array(splice, { minLength: 1, maxLength: 6 }), (splices) => {
      const garbled = splices.reduce((all, [at, cut, junk]) => all.slice(0, at) + junk + all.slice(at + cut), text);
      for (const other of [parseMap, parseVnpus, parseBoardPower, parseHealthErrors, parseProcessMemory, parseXid]) {
        other(garbled);
      }
      for (const parsed of [parseNvidiaSmi(garbled), parseNpuSmi(garbled)]) {
        for (const number of numbers(parsed)) expect(number).toMatch(/(Celsius -| )\d+(\.\d+)?$/);
        for (const { sample } of parsed.devices) expect(sample.utilizationPercent ?? 0).toBeLessThanOrEqual(100);
      }
    });
    fc.assert(property, options);
  });
});
