import { oneOf } from '../../../common/errors.js';
import { EVENT_CATEGORIES, SEVERITIES, severityRank } from '../../../common/formats/events.js';
import { DAY_MS } from '../../../common/units.js';
import type { Event, ListEventsRequest, ListEventsResponse } from '../../../proto/generated/poolstat/v1/events.js';
import type { Context } from '../../core/context.js';
import { latestFirst, pageOf } from '../../core/paging.js';
import { type Caller, may, seesNamespace, seesPool } from '../../core/permissions.js';
import { findNode, poolsInScope, type Range, rangeOf } from '../../core/scope.js';
import type { Call } from '../../core/service.js';
import { eventScopes } from '../../store/events.js';
import type { PoolRecord } from '../../store/pools.js';
import { coverageOf } from '../nodes/coverage.js';

/** The events of some pools, and those of no pool, that overlap a range, as the caller may see them. */
export async function eventsIn(
  { store }: Context,
  caller: Caller,
  pools: PoolRecord[],
  { sinceMs, untilMs }: Range,
  test: (event: Event) => boolean,
): Promise<Event[]> {
  const visible = ({ pool, category }: Event): boolean =>
    category === 'admin'
      ? may(caller, 'read-all') && (pool === '' ? caller.pools === undefined : seesPool(caller, pool))
      : pool === '' || pools.some(({ name }) => name === pool);
  const events = await store.events.since(
    eventScopes(pools),
    sinceMs,
    (event) => event.startMs <= untilMs && visible(event) && test(event),
  );
  for (const event of events)
    event.allocations = event.allocations.filter(({ namespace }) => seesNamespace(caller, namespace));
  return events;
}

export async function listEvents(
  context: Context,
  request: ListEventsRequest,
  { caller }: Call,
): Promise<ListEventsResponse> {
  const pools = await poolsInScope(context, caller, request.pool);
  const range = rangeOf(request, context.now(), DAY_MS);
  const node = request.node && (await findNode(context, caller, request.node)).record.name;
  const category = request.category && oneOf('category', request.category, EVENT_CATEGORIES);
  const least = request.severity ? severityRank(oneOf('severity', request.severity, SEVERITIES)) : -1;
  const events = await eventsIn(
    context,
    caller,
    pools,
    // An agent's clock may be a moment ahead of ours.
    { sinceMs: request.openOnly ? Infinity : range.sinceMs, untilMs: request.untilMs ?? Infinity },
    (event) =>
      (!request.pool || event.pool === '' || event.pool === pools[0]!.name) &&
      (!node || event.node === node) &&
      (!category || event.category === category) &&
      severityRank(event.severity) >= least,
  );
  const { page, nextPageToken } = pageOf(events, request, ({ startMs, id }) => latestFirst(startMs, id));
  return { events: page, nextPageToken, coverage: await coverageOf(context, pools) };
}
