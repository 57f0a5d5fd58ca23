import type { JSX } from 'preact';
import { EVENT_CATEGORY_TITLES } from '../../common/formats/events.js';
import { choiceParam } from '../data/location.js';
import { useRangeCall } from '../data/query.js';
import { counted } from '../format.js';
import { Search, searched, Segments, Select, valuesOf } from '../parts/controls.js';
import { EventTable } from '../parts/events.js';
import { Empty, Loaded, Page, Panel } from '../parts/layout.js';
import type { View } from './view.js';

const CATEGORIES = [['', 'All categories'], ...Object.entries(EVENT_CATEGORY_TITLES)] as const;

const SEVERITIES = [
  ['', 'Any severity'],
  ['warning', 'Warning or worse'],
  ['critical', 'Critical'],
] as const;

const STATES = [
  ['', 'All'],
  ['ongoing', 'Ongoing'],
] as const;

export function EventsPage({ pool, range }: View): JSX.Element {
  const category = choiceParam('category', valuesOf(CATEGORIES));
  const severity = choiceParam('severity', valuesOf(SEVERITIES));
  const state = choiceParam('state', valuesOf(STATES));
  const query = useRangeCall(
    'EventService/ListEvents',
    { pool, category, severity, openOnly: state === 'ongoing' },
    range,
  );
  const events = searched(query.data?.events ?? [], ({ node, group, kind, message, deviceId, allocations }) => [
    ...[node, group, kind, message, deviceId],
    ...allocations.map(({ name }) => name),
  ]);
  const cut = query.data?.nextPageToken
    ? ', among the latest 1,000: narrow the range or the filters to reach others'
    : '';
  return (
    <Page title="Events" coverage={query.data?.coverage}>
      <Panel
        title="Faults and changes"
        note={query.data && counted(events.length, 'event') + cut}
        tools={
          <>
            <Segments label="State" name="state" value={state} options={STATES} />
            <Select label="Category" name="category" value={category} options={CATEGORIES} />
            <Select label="Severity" name="severity" value={severity} options={SEVERITIES} />
            <Search label="Search events" />
          </>
        }
      >
        <Loaded query={query}>
          {() =>
            events.length > 0 ? (
              <EventTable events={events} />
            ) : (
              <Empty title="No events">
                Nothing in this range passes the filters. Widen the range to see older ones.
              </Empty>
            )
          }
        </Loaded>
      </Panel>
    </Page>
  );
}
