import { formatBytes } from '../../../common/units.js';
import type { Context, Task } from '../../core/context.js';
import type { EventDraft } from '../../store/events.js';
import type { ServerInfo } from '../../store/server-info.js';

const FILLING_FRACTION = 0.75;
const FULL_FRACTION = 0.97;

/** What is wrong with Redis, by kind. */
export function storeConcerns(servers: ServerInfo[]): Map<string, EventDraft> {
  const concerns = new Map<string, EventDraft>();
  const add = (kind: string, severity: string, message: string): void =>
    void concerns.set(kind, { category: 'store', kind, severity, message });
  for (const { usedBytes, maxBytes, evictionPolicy } of servers) {
    if (evictionPolicy.startsWith('allkeys') || (maxBytes && evictionPolicy.startsWith('volatile'))) {
      add(
        'store-evicts',
        'warning',
        `Redis's maxmemory-policy is ${evictionPolicy}, which can drop Poolstat's keys; set it to noeviction`,
      );
    }
    if (!maxBytes || usedBytes < FILLING_FRACTION * maxBytes) continue;
    const remedy = 'raise its memory limit or shorten the retention';
    add('store-filling', 'warning', `Redis is using ${formatBytes(usedBytes)} of ${formatBytes(maxBytes)}; ${remedy}`);
    if (usedBytes >= FULL_FRACTION * maxBytes) {
      add('store-full', 'critical', `Redis is full, so reports wait in the agents' spools; ${remedy}`);
    }
  }
  return concerns;
}

export function storeHealthTask({ store, log, now }: Context): Task {
  let logged = new Set<string>();
  return {
    name: 'store-health',
    intervalMs: 5000,
    async run() {
      const concerns = storeConcerns(await store.servers.info());
      for (const [kind, { message }] of concerns) if (!logged.has(kind)) log.warn(message);
      logged = new Set(concerns.keys());
      await store.events.reconcile('store', concerns, now());
    },
  };
}
