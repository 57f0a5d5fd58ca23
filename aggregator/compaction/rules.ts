import type { Context } from '../core/context.js';
import type { CompactionRules } from '../model/compact.js';
import { LabelChooser } from '../model/ledger/label-values.js';
import { type Stay, staysOf } from '../model/node-stays.js';

/** Read them after the reports, so that they cover the reports' time. */
export async function compactionRules({ store, settings }: Context, pool: string): Promise<CompactionRules> {
  const [policies, site, directory, hasCurrentFormat] = await Promise.all([
    store.policies.history(pool),
    store.billingSite.get(),
    store.directory.all(),
    store.migration.hasCurrentFormat(),
  ]);
  const stays = (node: string): Stay[] => (directory.has(node) ? staysOf(directory.get(node)!) : []);
  const labels = new LabelChooser(
    site,
    site.labels.length > 0 ? await store.billingSite.labelValues.kept() : undefined,
  );
  return { pool, policies, site, labels, hasCurrentFormat, lateHorizonMs: settings.lateHorizonMs, staysOf: stays };
}
