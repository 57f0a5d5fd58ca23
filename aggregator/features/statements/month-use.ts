import type { Context } from '../../core/context.js';
import { UNRESTRICTED } from '../../core/permissions.js';
import { billableQuantities, RESOURCES } from '../../model/billing/resources.js';
import { freeMsOf } from '../../model/capacity/runs.js';
import { type LedgerKey, rowName } from '../../model/ledger/ledger-key.js';
import { addInto } from '../../model/tally.js';
import { cutoffsOf } from '../../retention/cutoffs.js';
import type { PoolRecord } from '../../store/pools.js';
import { ledgerPools } from '../ledger/pools.js';
import { readLedger } from '../ledger/read.js';
import type { Meter, Series } from './series.js';
import { periodAt, type Terms } from './tariff.js';

/** What the ledger has for a month now, in all pools. */
export interface MonthUse {
  series: Series[];
  /** Each row's sums over the whole month. */
  rows: { pool: string; key: LedgerKey; sums: number[] }[];
  unmeasured: { pool: string; deviceMs: number }[];
  /** For each period, whether the ledger could still be parted at its start and its end. */
  isExact: boolean[];
  /** For some of the month, only held time is known. */
  lacksCapacity: boolean;
  hasExpired: boolean;
  isSimulated: boolean;
}

const NOBODY: LedgerKey = { owner: '', group: '', namespace: '', model: '', queue: '', labels: [], isOld: false };

/** It reads as no key in particular, since one account's share of the unheld cost depends on all the others. */
export async function readMonth(context: Context, terms: Terms): Promise<MonthUse> {
  const { edgesMs } = terms;
  const use: MonthUse = {
    series: [],
    rows: [],
    unmeasured: [],
    isExact: edgesMs.slice(1).map(() => true),
    lacksCapacity: false,
    hasExpired: edgesMs[0]! < cutoffsOf(context).ledgerMs,
    isSimulated: false,
  };
  for (const pool of await ledgerPools(context, UNRESTRICTED, '')) await readPool(context, terms, pool, use);
  const inUse = new Set(use.series.map(({ pool }) => pool));
  const nodes = [...(await context.store.directory.all()).values()];
  use.isSimulated = nodes.some(({ simulated, pool }) => simulated && inUse.has(pool));
  return use;
}

async function readPool(context: Context, terms: Terms, pool: PoolRecord, use: MonthUse): Promise<void> {
  const { edgesMs, site } = terms;
  const [sinceMs, untilMs] = [edgesMs[0]!, edgesMs.at(-1)!];
  const eachPeriod = (): number[][] => edgesMs.slice(1).map(() => []);
  const rows = new Map<string, { key: LedgerKey; periods: number[][] }>();
  const rowOfKey = new WeakMap<LedgerKey, number[][]>();
  const unheld = new Map<string, number[][]>();
  const periodsOf = (key: LedgerKey): number[][] => {
    const name = rowName(key);
    if (!rows.has(name)) rows.set(name, { key, periods: eachPeriod() });
    rowOfKey.set(key, rows.get(name)!.periods);
    return rows.get(name)!.periods;
  };

  // A range that reaches the present is read without an end, so each visit checks the time.
  const query = { sinceMs, untilMs, cutsMs: edgesMs };
  const { movedMs, unmeasuredMs, heldOnlyUntilMs } = await readLedger(context, UNRESTRICTED, [pool], query, {
    row({ fromMs }, _pool, key, sums) {
      if (fromMs < untilMs) addInto((rowOfKey.get(key) ?? periodsOf(key))[periodAt(terms, fromMs)]!, sums);
    },
    capacity(run, _pool, node) {
      if (run.fromMs >= untilMs) return;
      use.lacksCapacity ||= node === undefined;
      if (!unheld.has(run.model)) unheld.set(run.model, eachPeriod());
      addInto(unheld.get(run.model)![periodAt(terms, run.fromMs)]!, [freeMsOf(run), run.unavailableMs]);
    },
  });

  const add = (key: LedgerKey, meter: Meter, quantities: number[]): void => {
    if (quantities.some((quantity) => quantity > 0)) use.series.push({ pool: pool.name, key, meter, quantities });
  };
  for (const { key, periods } of rows.values()) {
    // A period is added up first, so that its quantities do not depend on how finely the ledger still has it.
    const billable = periods.map((sums) => billableQuantities(sums, site));
    for (const meter of RESOURCES)
      add(
        key,
        meter,
        billable.map((quantities) => quantities[meter]),
      );
    const sums: number[] = [];
    for (const period of periods) addInto(sums, period);
    use.rows.push({ pool: pool.name, key, sums });
    await context.giveWay();
  }
  for (const [model, periods] of unheld) {
    add(
      { ...NOBODY, model },
      'free',
      periods.map(([freeMs = 0]) => freeMs),
    );
    add(
      { ...NOBODY, model },
      'unavailable',
      periods.map(([, unavailableMs = 0]) => unavailableMs),
    );
  }
  use.lacksCapacity ||= heldOnlyUntilMs !== undefined;
  if (unmeasuredMs > 0) use.unmeasured.push({ pool: pool.name, deviceMs: unmeasuredMs });
  use.isExact = use.isExact.map(
    (isExact, period) => isExact && !movedMs.includes(edgesMs[period]!) && !movedMs.includes(edgesMs[period + 1]!),
  );
}
