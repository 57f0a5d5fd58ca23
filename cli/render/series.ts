import { DEVICE_COUNTERS, NODE_COUNTERS } from '../../common/formats/counters.js';
import { PLAIN_FORMATS, unitOfName } from '../../common/formats/quantities.js';
import { formatTime, type Zone } from '../../common/formats/time-zone.js';
import type { Cell } from '../../common/output.js';
import { type SettingsOf, toggle } from '../../common/setting-types.js';
import { formatTable } from '../../common/table.js';
import type { DeviceHistory } from '../../proto/generated/poolstat/v1/history.js';
import type { Coverage, Series } from '../../proto/generated/poolstat/v1/usage.js';
import { type ChartPoint, drawBars, resample, type TimeAxis } from './chart.js';
import { paint } from './colour.js';
import { shown, tableOf, timeColumn } from './columns.js';
import { isInteractive, terminalSize } from './screen.js';
import { shortDeviceId } from './words.js';

/** One named line of a chart, or one column of a table of points. */
export interface Line {
  label: string;
  /** `min` and `max` are the extremes within the step, where they are known. */
  points: (ChartPoint & { min?: number; max?: number })[];
  show: (amount: number) => string;
  /** The top of its chart, if no value is higher. */
  top?: number;
}

export const styleFlags = {
  chart: toggle('draw charts, even into a pipe'),
  points: toggle('list every point, even in a terminal'),
};

export function describeLines(lines: Line[], axis: TimeAxis, style: SettingsOf<typeof styleFlags>, zone: Zone): string {
  return style.chart || (isInteractive() && !style.points) ? chartsOf(lines, axis, zone) : pointsTable(lines, zone);
}

/** A small chart of each line on one time axis, as large as the terminal allows. */
export function chartsOf(lines: Line[], axis: TimeAxis, zone: Zone, maxHeight: number = 3): string {
  if (lines.length === 0) return '';
  const { columns, rows } = terminalSize();
  const labelWidth = Math.max(...lines.map(({ label }) => label.length));
  const width = Math.max(24, Math.min(120, columns - labelWidth - 32));
  const height = Math.max(1, Math.min(maxHeight, Math.floor((rows - 7) / lines.length) - 1));
  const table = lines.flatMap(({ label, points, show, top = 0 }, at): Cell[][] => {
    if (points.length === 0) return [[label, 'no data', undefined, undefined, undefined]];
    const least = points.reduce((low, point) => Math.min(low, point.min ?? point.value), Infinity);
    const most = points.reduce((high, point) => Math.max(high, point.max ?? point.value), -Infinity);
    const bars = drawBars(resample(points, axis, width), Math.max(top, most), height);
    const figures = [points.at(-1)!.value, least, most].map((amount) => show(amount));
    const chart = bars.map((bar, line) => (line === 0 ? [label, bar, ...figures] : [' ', bar]));
    // Tall charts would run into each other.
    return height > 1 && at < lines.length - 1 ? [...chart, []] : chart;
  });
  const [since, until] = [axis.sinceMs, axis.untilMs].map((timeMs) => formatTime(timeMs, zone).slice(5, 16));
  return formatTable(
    [[' ', since! + until!.padStart(width - since!.length), 'LAST', 'MIN', 'MAX'], ...table],
    (text, row, column) => paint(row === 0 || text === 'no data' ? 'dim' : column === 1 ? 'cyan' : undefined, text),
  );
}

function pointsTable(lines: Line[], zone: Zone): string {
  const valuesByTime = lines.map(({ points }) => new Map(points.map(({ timeMs, value }) => [timeMs, value])));
  const times = [...new Set(valuesByTime.flatMap((values) => [...values.keys()]))].sort((a, b) => a - b);
  return tableOf(times, [
    timeColumn('TIME', 'time', (timeMs) => timeMs, zone),
    ...lines.map(({ label, show }, at) => ({
      title: label,
      value: (timeMs: number) => shown(valuesByTime[at]!.get(timeMs), show),
    })),
  ]);
}

/** The series that is the whole of which each of these is a part. Only a pool has `devicesFree`. */
const WHOLES = new Map([
  ...[...NODE_COUNTERS, ...DEVICE_COUNTERS].map(({ name, partOf }): [string, string | undefined] => [name, partOf]),
  ['devicesFree', 'devicesTotal'],
]);

function linesFrom(series: Series[], prefix: string): Line[] {
  return series.map(({ name, points }) => {
    const unit = unitOfName(name);
    const whole = series.find((other) => other.name === WHOLES.get(name));
    return {
      label: prefix + name,
      points: points.map(({ timeMs, mean, min, max }) => ({ timeMs, value: mean, min, max })),
      show: PLAIN_FORMATS[unit],
      top: unit === 'percent' || unit === 'celsius' ? 100 : whole?.points.at(-1)?.max,
    };
  });
}

/** What the histories of pools, nodes and allocations have in common. */
export interface History {
  stepSeconds: number;
  series: Series[];
  devices?: DeviceHistory[];
  coverage: Coverage | undefined;
  notes?: string[];
}

export function linesOfHistory({ series, devices = [] }: History): Line[] {
  const ofDevices = devices.flatMap((device) => linesFrom(device.series, `${shortDeviceId(device.deviceId)} `));
  return [...linesFrom(series, ''), ...ofDevices];
}

/** One row a point. */
export function seriesCsv(owners: { deviceId?: string; series: Series[] }[]): Cell[][] {
  const rows = owners.flatMap(({ deviceId, series }) =>
    series.flatMap(({ name, points }) =>
      points.map(({ timeMs, mean, min, max }) => [new Date(timeMs).toISOString(), deviceId, name, mean, min, max]),
    ),
  );
  return [['time', 'deviceId', 'series', 'mean', 'min', 'max'], ...rows];
}
