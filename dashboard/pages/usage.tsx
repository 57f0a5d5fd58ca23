import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { LOCAL_ZONE } from '../../common/formats/time-zone.js';
import { percentOf } from '../../common/units.js';
import type { GetUsageResponse, UsageRow } from '../../proto/generated/poolstat/v1/ledger.js';
import { send } from '../data/api.js';
import { choiceParam } from '../data/location.js';
import { SELDOM_MS, useRangeCall } from '../data/query.js';
import { sentence, showHours, showMoney, showPercent, showTime, showWhole } from '../format.js';
import { HoursBar } from '../parts/bars.js';
import { Segments, valuesOf } from '../parts/controls.js';
import { Icon } from '../parts/icons.js';
import { Empty, Loaded, Page, Panel, Stat, Stats } from '../parts/layout.js';
import { Notes } from '../parts/notes.js';
import { type Column, numberColumn, Table } from '../parts/table.js';
import type { View } from './view.js';

const DIMENSIONS = [
  ['owner', 'Owner'],
  ['group', 'Group'],
  ['model', 'Model'],
  ['namespace', 'Namespace'],
  ['day', 'Day'],
] as const;

function columnsOf(by: string, { rows, total }: GetUsageResponse): Column<UsageRow>[] {
  const mostHours = rows.reduce((most, row) => Math.max(most, row.deviceHours?.held ?? 0), 0);
  const hours = (title: string, part: 'held' | 'busy' | 'idle' | 'unknown'): Column<UsageRow> =>
    numberColumn(title, (row) => row.deviceHours?.[part], showHours, 'Device-hours');
  const costs: Column<UsageRow>[] = [
    numberColumn('Held', (row) => row.cost, showMoney, 'Cost'),
    numberColumn('Idle', (row) => row.idleCost, showMoney, 'Cost'),
  ];
  return [
    {
      title: sentence(by),
      value: ({ key }) => key,
      show: (row) => (row === total ? 'Total' : row.key || <span class="note">No {by}</span>),
    },
    {
      title: 'Busy against idle',
      group: 'Device-hours',
      kind: 'graphic',
      show: (row) => row !== total && <HoursBar hours={row.deviceHours} whole={mostHours} />,
    },
    hours('Held', 'held'),
    hours('Busy', 'busy'),
    hours('Idle', 'idle'),
    hours('Unknown', 'unknown'),
    numberColumn('Used', (row) => row.coreHours, showHours, 'Core-hours'),
    numberColumn('Reserved', (row) => row.reservedCoreHours, showHours, 'Core-hours'),
    numberColumn('GiB-hours', (row) => row.memoryGibHours, showWhole, 'Memory'),
    numberColumn('kWh', (row) => row.energyKwh, showHours, 'Energy'),
    ...(total?.cost === undefined ? [] : costs),
  ];
}

function Totals({ total }: { total: UsageRow }): JSX.Element {
  const { deviceHours: hours, cost, idleCost } = total;
  const share = (part: number | undefined): string => `${showPercent(percentOf(part, hours?.held))} of held`;
  return (
    <>
      <Stats>
        <Stat label="Device-hours held" value={showHours(hours?.held)} note={`${showHours(total.energyKwh)} kWh`} />
        <Stat label="Busy" swatch="busy" value={showHours(hours?.busy)} note={share(hours?.busy)} />
        <Stat label="Idle" swatch="idle" value={showHours(hours?.idle)} note={share(hours?.idle)} />
        <Stat label="Unknown" swatch="unknown" value={showHours(hours?.unknown)} note={share(hours?.unknown)} />
        <Stat
          label="Core-hours"
          value={showHours(total.coreHours)}
          note={`of ${showHours(total.reservedCoreHours)} reserved`}
        />
        <Stat
          label="Cost"
          value={showMoney(cost)}
          note={
            cost === undefined ? (
              <>
                See <code>poolstat prices</code>
              </>
            ) : (
              `${showMoney(idleCost)} of it idle`
            )
          }
        />
      </Stats>
      <HoursBar hours={hours} />
    </>
  );
}

async function download(request: Record<string, string>): Promise<void> {
  const csv = await send('GET', `usage.csv?${new URLSearchParams(request)}`);
  const link = document.createElement('a');
  // Without the byte order mark, Excel misreads names that are not ASCII.
  link.href = URL.createObjectURL(new Blob(['\ufeff', csv], { type: 'text/csv' }));
  link.download = `poolstat-usage-by-${request.by}.csv`;
  link.click();
  URL.revokeObjectURL(link.href);
}

export function UsagePage({ pool, range }: View): JSX.Element {
  const by = choiceParam('by', valuesOf(DIMENSIONS));
  const timeZone = LOCAL_ZONE.name();
  const query = useRangeCall('LedgerService/GetUsage', { pool, by, timeZone }, range, SELDOM_MS);
  const [problem, setProblem] = useState('');
  const { data } = query;
  const save = (): void => {
    const ends = { sinceMs: `${data!.sinceMs}`, ...(range.fixed && { untilMs: `${data!.span.untilMs}` }) };
    setProblem('');
    download({ pool, by, timeZone, ...ends }).catch((error: Error) =>
      setProblem(`The download failed: ${error.message}`),
    );
  };
  return (
    <Page title="Usage" coverage={data?.coverage}>
      <Panel title="Totals" note={data && `${showTime(data.sinceMs)} to ${showTime(data.untilMs)}, ${timeZone}`}>
        <Loaded query={query}>{({ total }) => <Totals total={total!} />}</Loaded>
      </Panel>
      <Panel
        title="Ledger"
        tools={
          <>
            <Segments label="One row for each" name="by" value={by} options={DIMENSIONS} />
            <button type="button" disabled={!data || query.superseded} onClick={save}>
              <Icon name="download" /> Download CSV
            </button>
          </>
        }
      >
        {problem && (
          <p class="problem" role="alert">
            {problem}
          </p>
        )}
        <Loaded query={query}>
          {(usage) => (
            <>
              {usage.rows.length > 0 ? (
                <Table name="usage" rows={usage.rows} total={usage.total} columns={columnsOf(by, usage)} />
              ) : (
                <Empty title="Nothing was used in this range">
                  Widen the range. The ledger counts allocations, and any use of a GPU or NPU.
                </Empty>
              )}
              <Notes notes={usage.notes} />
            </>
          )}
        </Loaded>
      </Panel>
    </Page>
  );
}
