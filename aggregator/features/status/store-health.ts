import { formatBytes, SECOND_MS } from '../../../common/units.js';
import type { Context, Task } from '../../core/context.js';
import type { AggregatorSettings } from '../../core/settings/index.js';
import { type Detail, DETAILS, MISTAKEN_LIMIT_FROM } from '../../model/shedding.js';
import type { EventDraft } from '../../store/events.js';
import { mayEvict, type ServerInfo } from '../../store/server-info.js';
import type { GrowthMeter } from './growth-meter.js';

const FILLING_FRACTION = 0.75;
const FULL_FRACTION = 0.97;

function limitSetting({ redisUrl }: AggregatorSettings): string {
  return redisUrl ? "Redis's maxmemory" : '--redis-max-memory';
}

/** The settings that make room. */
export function remedyFor(settings: AggregatorSettings): string {
  const fine = settings.noShedding ? '--retain-raw, --retain-five-minute, ' : '';
  const shorten = `shorten ${fine}--retain-jobs, --retain-hourly or --retain-ledger-fine`;
  return `raise ${limitSetting(settings)}, or ${shorten}${settings.noShedding ? ', or leave out --no-shedding' : ''}`;
}

/** What is wrong with Redis's memory, by a key of each concern's own. `shed` is what has lately been given up. */
export function storeConcerns(
  servers: ServerInfo[],
  shed: Detail[],
  settings: AggregatorSettings,
): Map<string, EventDraft> {
  const concerns = new Map<string, EventDraft>();
  const add = (kind: string, severity: string, message: string, key: string = kind): void =>
    void concerns.set(key, { category: 'store', kind, severity, message });
  const remedy = remedyFor(settings);
  for (const server of servers) {
    const { usedBytes, dataBytes, maxBytes, evictionPolicy } = server;
    if (mayEvict(server)) {
      add(
        'store-evicts',
        'warning',
        `Redis's maxmemory-policy is ${evictionPolicy}, which can drop Poolstat's keys; set it to noeviction`,
      );
    }
    if (!maxBytes || usedBytes < FILLING_FRACTION * maxBytes) continue;
    add('store-filling', 'warning', `Redis is using ${formatBytes(usedBytes)} of ${formatBytes(maxBytes)}; ${remedy}`);
    if (usedBytes < FULL_FRACTION * maxBytes) continue;
    const mistaken = `it holds over ${MISTAKEN_LIMIT_FROM} times its limit, so no history is given up: raise ${limitSetting(settings)}`;
    const wayOut = dataBytes >= MISTAKEN_LIMIT_FROM * maxBytes ? mistaken : remedy;
    add('store-full', 'critical', `Redis is full, so reports wait in the agents' spools; ${wayOut}`);
  }
  for (const { name, title } of DETAILS.filter(({ name }) => shed.includes(name))) {
    const message = `Redis was nearly full, so Poolstat gave up the oldest ${title}, and kept the ledger and every job's record; ${remedy}`;
    add('store-shedding', 'warning', message, `store-shedding-${name}`);
  }
  return concerns;
}

export function storeHealthTask({ store, settings, log, now }: Context, meter: GrowthMeter): Task {
  let logged = new Set<string>();
  return {
    name: 'store-health',
    intervalMs: 5 * SECOND_MS,
    async run() {
      const servers = await store.servers.info();
      meter.note(
        performance.now(),
        servers.reduce((sum, { dataBytes }) => sum + dataBytes, 0),
      );
      const concerns = storeConcerns(servers, await store.shedding.recent(), settings);
      for (const [key, { message }] of concerns) if (!logged.has(key)) log.warn(message);
      logged = new Set(concerns.keys());
      await store.events.reconcile('store', concerns, now());
    },
  };
}

/** Logs when Redis stops taking writes and when it starts again. The event can be stored only then. */
export function storeWritesTask({ store, log, now }: Context): Task {
  let unrecorded: { message: string; sinceMonotonicMs: number } | undefined;
  let mayBeOpen = true;
  return {
    name: 'store-writes',
    intervalMs: SECOND_MS,
    async run() {
      const before = store.writes.refusal;
      await store.writes.check();
      const { refusal } = store.writes;
      if (refusal !== undefined) {
        if (refusal !== before) log.error(refusal);
        unrecorded ??= { message: refusal, sinceMonotonicMs: performance.now() };
        return;
      }
      if (before !== undefined) log.info('Redis takes writes again');
      if (unrecorded) {
        const startMs = Math.round(now() - (performance.now() - unrecorded.sinceMonotonicMs));
        const { message } = unrecorded;
        const draft: EventDraft = {
          category: 'store',
          kind: 'store-unwritable',
          severity: 'critical',
          message,
          startMs,
        };
        mayBeOpen = true;
        await store.events.reconcile('store-writes', new Map([[draft.kind, draft]]), now());
        unrecorded = undefined;
      } else if (mayBeOpen) {
        await store.events.reconcile('store-writes', new Map(), now());
        mayBeOpen = false;
      }
    },
  };
}
