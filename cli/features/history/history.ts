import { Command } from 'commander';
import { invalid, quote } from '../../../common/errors.js';
import type { Zone } from '../../../common/formats/time-zone.js';
import { asText, list, optional, type SettingsOf } from '../../../common/setting-types.js';
import { addSettings } from '../../../common/settings.js';
import { formatDuration, SECOND_MS } from '../../../common/units.js';
import { HistoryServiceDefinition } from '../../../proto/generated/poolstat/v1/history.js';
import { PoolServiceDefinition } from '../../../proto/generated/poolstat/v1/pools.js';
import type { Series } from '../../../proto/generated/poolstat/v1/usage.js';
import { rangeFlags, rangeOf, viewCommand } from '../../frame/command.js';
import { filterFlags } from '../../frame/filters.js';
import { clientSettings } from '../../frame/settings.js';
import { linesOf } from '../../render/columns.js';
import { describeLines, type History, linesOfHistory, seriesCsv, styleFlags } from '../../render/series.js';
import type { View } from '../../render/view.js';

const seriesFlags = { series: list('NAME', 'only this series, such as cpuUsedCores', asText), ...styleFlags };
type Flags = typeof seriesFlags & ReturnType<typeof rangeFlags>;

function historyView(whole: History, context: { settings: SettingsOf<Flags>; zone: Zone }): View {
  const history = withOnly(context.settings.series, whole);
  const { series, devices = [], stepSeconds, coverage, notes = [] } = history;
  const lines = linesOfHistory(history).filter(({ points }) => points.length > 0);
  const stepMs = stepSeconds * SECOND_MS;
  const { sinceMs, untilMs } = rangeOf(context);
  const axis = {
    sinceMs: sinceMs ?? Math.min(...lines.map(({ points }) => points[0]!.timeMs)),
    untilMs: untilMs ?? (sinceMs ? Date.now() : Math.max(...lines.map(({ points }) => points.at(-1)!.timeMs + stepMs))),
    stepMs,
  };
  return {
    json: history,
    table: () =>
      lines.length === 0
        ? linesOf(['No data in this range.'])
        : describeLines(lines, axis, context.settings, context.zone),
    csv: () => seriesCsv([{ series }, ...devices]),
    coverage,
    notes: lines.length === 0 ? notes : [`Each point is the mean of ${formatDuration(stepMs)}.`, ...notes],
  };
}

function withOnly(names: string[], history: History): History {
  if (names.length === 0) return history;
  const known = new Set([history, ...(history.devices ?? [])].flatMap(({ series }) => series.map(({ name }) => name)));
  const unknown = names.find((name) => known.size > 0 && !known.has(name));
  if (unknown) throw invalid(`--series: there is no ${quote(unknown)} here, only ${[...known].join(', ')}`);
  const narrow = <Owner extends { series: Series[] }>(owner: Owner): Owner => ({
    ...owner,
    series: owner.series.filter(({ name }) => names.includes(name)),
  });
  return { ...narrow(history), ...(history.devices && { devices: history.devices.map(narrow) }) };
}

export function command(): Command {
  const pool = viewCommand({
    usage: 'pool [POOL]',
    description: "Show a pool's or a group's devices, reservations and use over time.",
    flags: { ...rangeFlags('1h'), group: filterFlags.group, ...seriesFlags },
    watchable: true,
    async view(context) {
      const { client, args, settings } = context;
      const request = { ...rangeOf(context), pool: args[0] ?? settings.pool, group: settings.group };
      return historyView(await client.call(PoolServiceDefinition, 'getPoolHistory', request), context);
    },
  });
  const node = viewCommand({
    usage: 'node <NODE>',
    description: 'Show a node and its devices over time.',
    flags: {
      ...rangeFlags('1h'),
      device: optional('DEVICE', 'only this device, by index or id', asText),
      ...seriesFlags,
    },
    watchable: true,
    async view(context) {
      const { device } = context.settings;
      const request = { ...rangeOf(context), node: context.args[0], device };
      const response = await context.client.call(HistoryServiceDefinition, 'getNodeHistory', request);
      return historyView(device ? { ...response, series: [] } : response, context);
    },
  });
  const alloc = viewCommand({
    usage: 'alloc <ALLOCATION>',
    description: 'Show a running or finished allocation over time.',
    flags: { ...rangeFlags('its start'), ...seriesFlags },
    watchable: true,
    async view(context) {
      const request = { ...rangeOf(context), id: context.args[0], pool: context.settings.pool };
      return historyView(await context.client.call(HistoryServiceDefinition, 'getAllocationHistory', request), context);
    },
  });
  return addSettings(new Command('history'), clientSettings)
    .description('Show the past, at a resolution that suits the range: as charts in a terminal, else as points.')
    .addCommand(pool, { isDefault: true })
    .addCommand(node)
    .addCommand(alloc);
}
