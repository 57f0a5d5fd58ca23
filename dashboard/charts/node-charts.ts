import { type Counter, DEVICE_COUNTERS, NODE_COUNTERS } from '../../common/formats/counters.js';
import type { Unit } from '../../common/formats/quantities.js';
import type { GetNodeHistoryResponse } from '../../proto/generated/poolstat/v1/history.js';
import { type Line, lineOf } from './lines.js';

export type ChartChoice = 'main' | 'all';

export interface NodeChart {
  title: string;
  unit: Unit;
  lines: Line[];
  /** Why it may have nothing to draw. */
  empty: string | undefined;
}

function chosen(counters: Counter[], choice: ChartChoice): Counter[] {
  return counters.filter(({ retention, minor }) => retention !== 'none' && (choice === 'all' || !minor));
}

/** The series to ask for. */
export function seriesNames(choice: ChartChoice): string[] {
  return [...new Set(chosen([...DEVICE_COUNTERS, ...NODE_COUNTERS], choice).map(({ name }) => name))];
}

/** A chart for each of the devices' counters, with a line a device; then the node's. `indexes` is by device id. */
export function nodeCharts(
  history: GetNodeHistoryResponse,
  indexes: Map<string, number | undefined>,
  choice: ChartChoice,
): NodeChart[] {
  const { stepSeconds, devices, resolution } = history;
  const chartOf = (title: string, { unit, retention }: Counter, lines: Line[]): NodeChart => {
    const isGone = retention === 'raw' && resolution !== 'raw';
    const empty = isGone ? 'Kept only in the raw history: choose a short, recent range' : undefined;
    // An axis has no room for "/s".
    if (unit === 'bytesPerSecond') return { title: `${title}, a second`, unit: 'bytes', lines, empty };
    return { title, unit, lines, empty };
  };

  const seriesOf = new Map(devices.map(({ deviceId, series }) => [deviceId, series]));
  const ids = [...new Set([...indexes.keys(), ...seriesOf.keys()])];
  const ofDevices = chosen(devices.length > 0 ? DEVICE_COUNTERS : [], choice).map((counter) => {
    const lines = ids.map((id) => {
      const label = `#${indexes.get(id) ?? id.slice(0, 12)}`;
      return lineOf({ series: seriesOf.get(id) ?? [], stepSeconds }, counter.name, { label });
    });
    const title = counter.title.replace(/^[A-Z](?=[a-z])/, (letter) => letter.toLowerCase());
    return chartOf(`Device ${title}`, counter, lines);
  });

  const nodeCounters = chosen(NODE_COUNTERS, choice);
  const titleOf = ({ chart, title }: Counter): string => chart ?? title;
  const ofNode = [...new Set(nodeCounters.map(titleOf))].map((title) => {
    const counters = nodeCounters.filter((counter) => titleOf(counter) === title);
    const lines = counters.map(({ name, title: label, partOf }, at) => {
      const isWhole = counters.some((other) => other.partOf === name);
      return lineOf(history, name, { label, kind: isWhole ? 'limit' : at === 0 && partOf ? 'area' : undefined });
    });
    return chartOf(title, counters[0]!, lines);
  });

  // Each vendor gives only some of the counters.
  const isGiven = ({ lines }: NodeChart): boolean =>
    choice === 'all' || lines.some(({ samples }) => samples.length > 0);
  return [...ofDevices.filter(isGiven), ...ofNode];
}
