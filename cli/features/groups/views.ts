import { stringify } from 'yaml';
import { formatTime, type Zone } from '../../../common/formats/time-zone.js';
import { formatDuration } from '../../../common/units.js';
import type {
  GetGroupResponse,
  Group,
  GpuWindow,
  ListGroupsResponse,
  PoolBudget,
} from '../../../proto/generated/poolstat/v1/groups.js';
import { paint } from '../../render/colour.js';
import {
  type Column,
  csvOf,
  factsOf,
  linesOf,
  numberColumn,
  section,
  showBytes,
  shown,
  tableSection,
  textColumn,
  timeColumn,
} from '../../render/columns.js';
import { listView, type View } from '../../render/view.js';
import { eventColumns } from '../events/views.js';

function describeRange(min: number | undefined, max: number | undefined): string | undefined {
  if (max === undefined) return min === undefined ? undefined : `${shown(min)}+`;
  return `${shown(min ?? 0)}-${shown(max)}`;
}

function describeNextChange({ plan }: Group, zone: Zone): string | undefined {
  if (plan?.nextChangeMs === undefined) return undefined;
  return `${plan.nextDeviceBudget ?? 'no limit'} from ${formatTime(plan.nextChangeMs, zone)}`;
}

function stateOf({ state, overages }: Group): string | undefined {
  if (state !== 'over') return state === 'unknown' ? undefined : state.replace('-', ' ');
  const kinds = overages.map(({ kind }) => kind.replace('group-', ''));
  return `over: ${kinds.sort().join(', ')}`;
}

function columnsOf(zone: Zone, showPool: boolean): Column<Group>[] {
  return [
    textColumn(showPool ? 'POOL' : undefined, 'pool', (group) => group.pool),
    textColumn('NAME', 'name', (group) => group.name),
    textColumn('TYPE', 'type', (group) => group.type),
    numberColumn('ALLOCS', 'allocations', (group) => group.use?.allocations),
    { title: 'ACU RANGE', value: (group) => describeRange(group.minAcu, group.maxAcu) },
    numberColumn(undefined, 'minAcu', (group) => group.minAcu),
    numberColumn(undefined, 'maxAcu', (group) => group.maxAcu),
    numberColumn('RESERVED', 'reservedAcu', (group) => group.use?.reservedAcu),
    numberColumn('USED', 'usedAcu', (group) => group.use?.usedAcu),
    numberColumn(undefined, 'minDevices', (group) => group.minDevices),
    numberColumn(undefined, 'maxDevices', (group) => group.maxDevices),
    numberColumn('DEVICE BUDGET', 'deviceBudget', (group) => group.deviceBudget),
    numberColumn('HELD', 'heldDevices', (group) => group.use?.heldDevices),
    numberColumn('BUSY', 'busyDevices', (group) => group.use?.busyDevices),
    { title: 'NEXT BUDGET', value: (group) => describeNextChange(group, zone) },
    timeColumn(undefined, 'nextChange', (group) => group.plan?.nextChangeMs, zone),
    numberColumn(undefined, 'nextDeviceBudget', (group) => group.plan?.nextDeviceBudget),
    {
      title: 'STATE',
      name: 'state',
      value: stateOf,
      paint: (text, { overages }) => (overages.length > 0 ? paint('yellow', text) : text),
    },
  ];
}

function describePromise({
  pool,
  promisedAcu,
  capacityAcu,
  promisedDevices,
  capacityDevices,
  overages,
}: PoolBudget): string {
  const amounts = `${shown(promisedAcu)} of its ${shown(capacityAcu)} ACU and ${promisedDevices} of its ${shown(capacityDevices)} devices`;
  return `Pool ${pool} promises ${amounts}${overages.length > 0 ? ': more than it has' : ''}.`;
}

function noteOf({ name, use }: Group): string[] {
  return use?.note ? [`Group ${name}: ${use.note}.`] : [];
}

export function groupsView(response: ListGroupsResponse, zone: Zone): View {
  const { groups, pools } = response;
  const view = listView(
    response,
    groups,
    columnsOf(zone, pools.length > 1),
    'No pools yet. The first agent to report creates its own.',
  );
  const promising = pools.filter(
    ({ promisedAcu, promisedDevices, capacityAcu }) => promisedAcu + promisedDevices > 0 && capacityAcu !== undefined,
  );
  return { ...view, notes: [...promising.map(describePromise), ...groups.flatMap(noteOf)] };
}

/** The fields that are set, under the names that a file gives them. */
function describeDefinition({ definition }: Group): string {
  const tidy = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.length > 0 ? value.map(tidy) : undefined;
    if (typeof value !== 'object' || value === null) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, member]) => [key[0]!.toUpperCase() + key.slice(1), tidy(member)]),
    );
  };
  return definition ? linesOf(stringify(tidy(definition), { lineWidth: 0 }).trimEnd().split('\n')) : '';
}

export function groupView(response: GetGroupResponse, zone: Zone): View {
  const group = response.group!;
  const { use, plan, idleSinceMs } = group;
  const compute = (acu?: number, cores?: number, memoryBytes?: number): string | undefined =>
    acu === undefined ? undefined : `${shown(acu)} ACU (${shown(cores)} cores, ${shown(memoryBytes, showBytes)})`;
  const windowColumns = [
    timeColumn<GpuWindow>('FROM', 'start', (window) => window.startMs, zone),
    timeColumn<GpuWindow>('UNTIL', 'end', (window) => window.endMs, zone),
  ];
  return {
    json: response,
    coverage: response.coverage,
    notes: noteOf(group),
    csv: () => csvOf([group], columnsOf(zone, true)),
    table: () =>
      factsOf([
        ['Name', group.name],
        ['Pool', group.pool],
        ['Type', group.type],
        ['State', stateOf(group)],
        ['Allocations', use?.allocations],
        ['ACU Range', describeRange(group.minAcu, group.maxAcu) ?? 'no limit'],
        ['Reserved', compute(use?.reservedAcu, use?.reservedCores, use?.reservedMemoryBytes)],
        ['Used', compute(use?.usedAcu, use?.usedCores, use?.usedMemoryBytes)],
        ['Device Range', describeRange(group.minDevices, group.maxDevices) ?? 'no limit'],
        ['Device Budget', group.deviceBudget ?? ''],
        ['Devices', use && `${shown(use.heldDevices)} held, ${shown(use.busyDevices)} busy`],
        [
          'Time Plan',
          plan ? `${plan.inWindow ? 'inside a window' : 'outside its windows'} (read in ${plan.timeZone})` : '',
        ],
        ['Next Budget', describeNextChange(group, zone) ?? ''],
        [
          'Idle For',
          idleSinceMs === undefined ? '' : formatDuration(Math.max(0, response.coverage!.asOfMs - idleSinceMs)),
        ],
      ]) +
      tableSection('GPU windows', response.windows, windowColumns) +
      tableSection('Overages', response.overages, eventColumns(zone)) +
      section('Definition', describeDefinition(group)),
  };
}
