import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { GetHealthResponse, IdleHolder } from '../../proto/generated/poolstat/v1/devices.js';
import type { Event } from '../../proto/generated/poolstat/v1/events.js';
import { href } from '../data/location.js';
import { SELDOM_MS, useCall } from '../data/query.js';
import { may, now } from '../data/session.js';
import { counted, deviceName, sentence, showDuration, showHours, showNumber } from '../format.js';
import { Icon } from '../parts/icons.js';
import { Loaded, Panel } from '../parts/layout.js';
import { jobHref } from '../parts/links.js';

const MIN_IDLE_SECONDS = 30 * 60;
const HEALTH_EVERY_MS = 15_000;
const FIRST_ITEMS = 8;
const MORE_ITEMS = 100;

/** The gravest first. */
const KINDS = {
  failed: { tone: 'critical', noun: 'failed device' },
  silent: { tone: 'critical', noun: 'silent node' },
  service: { tone: 'critical', noun: 'service fault' },
  overage: { tone: 'warning', noun: 'overage' },
  warning: { tone: 'warning', noun: 'device warning' },
  doubt: { tone: 'warning', noun: 'disagreement' },
  idle: { tone: 'warning', noun: 'idle holder' },
  unread: { tone: 'info', noun: 'unread source' },
} as const;

interface Item {
  kind: keyof typeof KINDS;
  title: string;
  detail: string;
  link: string;
}

function healthItems({ devices, problems }: GetHealthResponse): Item[] {
  return [
    ...devices.map(({ node, index, id, health, healthReason }): Item => {
      const kind = health === 'failed' || health === 'warning' ? health : 'unread';
      const state = { failed: 'has failed', warning: 'has a warning', unread: 'cannot be read' }[kind];
      return {
        kind,
        title: `${node} ${deviceName(index, id)} ${state}`,
        detail: healthReason,
        link: href('nodes', node),
      };
    }),
    ...problems.map(({ node, source, kind, message }): Item => {
      const about = { detail: message, link: href('nodes', node) };
      if (source === 'self-check') return { kind: 'doubt', title: `${node} fails a self-check: ${kind}`, ...about };
      return source === 'agent'
        ? { kind: 'silent', title: `${node} is silent`, ...about }
        : { kind: 'unread', title: `${node} cannot read ${source}`, ...about };
    }),
  ];
}

function eventItem({ category, group, message, startMs, severity }: Event): Item | [] {
  const detail = `${message}, for ${showDuration(now() - startMs)}`;
  if (category === 'overage') {
    const title = group ? `${group} is over its budget` : 'Groups promise more than the pool has';
    return { kind: 'overage', title, detail, link: href('groups', '', { group }) };
  }
  if (severity === 'info' || (category !== 'scheduler' && category !== 'store')) return [];
  const link = category === 'scheduler' ? href('scheduler') : href('events', '', { category });
  return { kind: 'service', title: `The ${category} needs attention`, detail, link };
}

function idleItem(holder: IdleHolder): Item {
  const { node, name, owner, jobId, allocationId, deviceIds, idleSeconds, wastedDeviceHours } = holder;
  const waste = `idle for ${showDuration(idleSeconds * 1000)}, ${showHours(wastedDeviceHours)} device-hours lost`;
  return {
    kind: 'idle',
    title: `${(allocationId && name) || owner || name} holds ${counted(deviceIds.length, 'idle device')}`,
    detail: `${waste}, on ${node}`,
    link: jobHref({ ...holder, id: jobId || allocationId }) || href('nodes', node),
  };
}

function ItemList({ items }: { items: Item[] }): JSX.Element {
  const [limit, setLimit] = useState(FIRST_ITEMS);
  const byKind = Object.entries(KINDS)
    .map(([kind, { noun }]) => ({ noun, found: items.filter((item) => item.kind === kind) }))
    .filter(({ found }) => found.length > 0);
  const hidden = byKind.flatMap(({ noun, found }) => found.map((item) => ({ noun, item }))).slice(limit);
  const hiddenCounts = byKind.flatMap(({ noun }) => {
    const count = hidden.filter((one) => one.noun === noun).length;
    return count > 0 ? counted(count, noun) : [];
  });
  return (
    <>
      <ul class="attention">
        {byKind
          .flatMap(({ found }) => found)
          .slice(0, limit)
          .map(({ kind, title, detail, link }, at) => (
            <li key={at}>
              <a href={link}>
                <Icon name={KINDS[kind].tone} />
                <strong>{title}</strong>
                <span class="note" title={detail}>
                  {sentence(detail)}
                </span>
              </a>
            </li>
          ))}
      </ul>
      {hidden.length > 0 && (
        <p class="more">
          <span>And {hiddenCounts.join(', ')}</span>
          <button type="button" onClick={() => setLimit(limit + MORE_ITEMS)}>
            Show
          </button>
        </p>
      )}
    </>
  );
}

/** `drawn` holds back the costly questions until the heat map has its answer. */
export function Attention({ pool, drawn }: { pool: string; drawn: boolean }): JSX.Element {
  const health = useCall('DeviceService/GetHealth', drawn ? { pool } : undefined, HEALTH_EVERY_MS);
  const events = useCall('EventService/ListEvents', { pool, openOnly: true });
  const idleRequest = may('readsJobs') && health.data ? { pool, minIdleSeconds: MIN_IDLE_SECONDS } : undefined;
  const idle = useCall('DeviceService/ListIdleHolders', idleRequest, SELDOM_MS);
  const items = [
    ...(health.data ? healthItems(health.data) : []),
    ...(events.data?.events.flatMap(eventItem) ?? []),
    ...(idle.data?.holders.map(idleItem) ?? []),
  ];
  const unanswered = [events, ...(may('readsJobs') ? [idle] : [])].find(({ data }) => !data);
  return (
    <Panel title="Needs attention" width={4} note={items.length > 0 && showNumber(items.length)}>
      <Loaded query={health}>
        {() => (
          <>
            {items.length > 0 && <ItemList items={items} />}
            {unanswered && (unanswered.error || items.length === 0) && (
              <Loaded<unknown> query={unanswered}>{() => null}</Loaded>
            )}
            {!unanswered && items.length === 0 && (
              <div class="empty">
                <Icon name="ok" />
                <strong>Nothing needs attention</strong>
                <p>No failed device, silent node{may('readsJobs') && ', long-idle holder'} or overage.</p>
              </div>
            )}
          </>
        )}
      </Loaded>
    </Panel>
  );
}
