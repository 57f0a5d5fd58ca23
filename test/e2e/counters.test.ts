// One counter, HBM temperature, from the tool's output to everything that shows it.
import { beforeAll, expect, test } from '@jest/globals';
import { parseNvidiaSmi } from '../../agent/devices/nvidia/parse.js';
import { DAY_MS, HOUR_MS } from '../../common/units.js';
import { nodeCharts, seriesNames } from '../../dashboard/charts/node-charts.js';
import { HistoryServiceDefinition } from '../../proto/generated/poolstat/v1/history.js';
import { deviceHarness } from '../support/device-source.js';
import { fakeNvidiaSmi, gpuUuid } from '../support/fake-tools.js';
import { type Lab, report, startLab } from '../support/lab.js';
import { runProgram } from '../support/processes.js';

const START_MS = Date.UTC(2026, 2, 1);
const NAME = 'memoryTemperatureCelsius';
/** The first has HBM, and the second does not. */
const gpusAt = (celsius: number) => [
  { fields: { 'temperature.memory': `${celsius}`, 'clocks.mem': '2619' } },
  { fields: { 'temperature.memory': 'N/A', 'clocks.mem': '9001' } },
];

let lab: Lab;
beforeAll(async () => {
  const tool = fakeNvidiaSmi(gpusAt(-3));
  const { source, until } = await deviceHarness({ nvidiaSmi: tool.path });
  const reports = [];
  for (const [at, celsius] of [-3, 61].entries()) {
    tool.set(gpusAt(celsius));
    const { samples } = await until(({ samples }) => samples[0]?.[NAME] === celsius);
    const fromMs = START_MS + at * 10_000;
    reports.push(report(fromMs, fromMs + 10_000, { facts: { devices: source.facts() }, sample: { devices: samples } }));
  }
  lab = await startLab(START_MS + 20_000);
  await lab.send('gpu-1', reports);
});

const cli = async (...args: string[]) => (await runProgram('cli', [...args, '--address', lab.grpc])).stdout;
const history = (request: object = {}) =>
  lab.client.call(HistoryServiceDefinition, 'getNodeHistory', { node: 'gpu-1', sinceMs: START_MS, ...request });

test.each([
  [
    '-q -x',
    '<nvidia_smi_log><gpu id="0000:01:00.0"><temperature><memory_temp>58 C</memory_temp></temperature></gpu></nvidia_smi_log>',
  ],
  ['-q', '======NVSMI LOG======\nGPU 00000000:01:00.0\n    Temperature\n        Memory Current Temp : 58 C\n'],
])('it is read from the saved output of nvidia-smi %s too', (_flags, output) => {
  expect(parseNvidiaSmi(output).devices.map(({ sample }) => sample[NAME])).toEqual([58]);
});

test('/metrics has it for the card that gives it, beside the memory clock', async () => {
  const text = await (await fetch(`${lab.url}/metrics?collect=devices`)).text();
  const values = (name: string) =>
    [...text.matchAll(new RegExp(`^poolstat_device_${name}{.*} (.*)`, 'gm'))].map(([, value]) => value);
  expect(values('memory_temperature_celsius')).toEqual(['61']);
  expect(values('memory_clock_hertz')).toEqual(['2619000000', '9001000000']);
});

test('the CLI shows it now and over time', async () => {
  const [heading, ...rows] = (await cli('devices', '--detailed')).split('\n');
  const at = heading.indexOf('HBM TEMPERATURE');
  expect(rows.slice(0, 2).map((row) => row.slice(at).split('  ')[0])).toEqual(['61 C', '-']);
  expect(await cli('history', 'node', 'gpu-1', '--series', NAME)).toMatch(/ -3 C\n.* 61 C\n/);
});

test('the dashboard asks for it and charts it, with the memory clock', async () => {
  const charts = nodeCharts(await history({ names: seriesNames('main') }), new Map([[gpuUuid(0), 0]]), 'main');
  const drawn = (title: string) =>
    charts.find((chart) => chart.title === title).lines.map(({ samples }) => samples.map(({ value }) => value));
  expect(drawn('Device HBM temperature')).toEqual([[-3, 61], []]);
  expect(drawn('Device memory clock, MHz')).toEqual([
    [2619, 2619],
    [9001, 9001],
  ]);
});

test('it outlives the raw history, and the memory clock does not', async () => {
  await lab.compacted();
  const stored = async (untilMs: number) => {
    const { resolution, devices } = await history({ untilMs, names: [NAME, 'memoryClockMhz'] });
    return [
      resolution,
      devices[0].series.map(({ name, points }) => [name, points.map(({ min, mean, max }) => [min, mean, max])]),
    ];
  };
  expect(await stored(START_MS + HOUR_MS)).toEqual([
    'raw',
    [
      ['memoryClockMhz', Array(2).fill([2619, 2619, 2619])],
      [
        NAME,
        [
          [-3, -3, -3],
          [61, 61, 61],
        ],
      ],
    ],
  ]);
  lab.nowMs += 8 * DAY_MS;
  expect(await stored(START_MS + HOUR_MS)).toEqual(['5m', [[NAME, [[-3, 29, 61]]]]]);
  expect(await stored(lab.nowMs)).toEqual(['1h', [[NAME, [[-3, 29, 61]]]]]);
});
