import { setImmediate as yieldTurn } from 'node:timers/promises';
import { invalid, messageOf, oneOf } from '../../../common/errors.js';
import { formatTime, namedZone, type Zone } from '../../../common/formats/time-zone.js';
import { addKnown, DAY_MS, floorTo } from '../../../common/units.js';
import type { GetUsageRequest, GetUsageResponse, UsageRow } from '../../../proto/generated/poolstat/v1/ledger.js';
import type { Context } from '../../core/context.js';
import { compareText } from '../../core/paging.js';
import { seesNamespace, seesPool } from '../../core/permissions.js';
import { poolsInScope, rangeOf } from '../../core/scope.js';
import type { Call } from '../../core/service.js';
import { LIMITS } from '../../ingest/limits.js';
import { compact } from '../../model/compact.js';
import type { LedgerKey } from '../../model/ledger/ledger-sums.js';
import { checkPrice, priceAt, type StoredPrice, toDate } from '../../model/prices.js';
import { addInto, addRow, type Tally } from '../../model/tally.js';
import { cutoffsOf } from '../../retention/cutoffs.js';
import { type Shard, shardsOf } from '../../store/key-layout.js';
import { matchesFilters } from '../allocations/allocations.js';
import { coverageOf } from '../nodes/coverage.js';
import { ledgerNotes, toDeviceHours, toLedgerFigures } from './ledger-totals.js';
import { planUsage, type UsagePlan } from './usage-range.js';

const DIMENSIONS = ['owner', 'group', 'namespace', 'model', 'pool', 'day'] as const;

export async function getUsage(
  context: Context,
  request: GetUsageRequest,
  { caller, signal }: Call,
): Promise<GetUsageResponse> {
  const { store, settings } = context;
  const nowMs = context.now();
  const by = oneOf('by', request.by || 'owner', DIMENSIONS);
  const dayOf = dayNamer(request.timeZone || 'UTC');
  const { ledgerFineMs } = cutoffsOf(context);
  const zoned = by === 'day' && !['', 'UTC'].includes(request.timeZone);
  const asked = rangeOf(request, nowMs, 30 * DAY_MS);
  const plan = planUsage(asked, nowMs, ledgerFineMs, zoned);
  const priceOf = await pricer(context, request);
  const live = await poolsInScope(context, caller, request.pool);
  // What was used in a pool that has since been deleted is still owed.
  const pools = request.pool
    ? live
    : [...(await store.pools.all()).values()].filter(({ name }) => seesPool(caller, name));

  // Integers are added up for each price first, so that a cost does not depend on the order of the sums.
  const byKeyAndPrice = new Map<string, Tally>();
  for (const shard of pools.flatMap(shardsOf)) {
    signal.throwIfAborted();
    const parsed = new Map<string, LedgerKey>();
    await visitLedger(context, shard, plan, (timeMs, name, sums) => {
      if (!parsed.has(name)) parsed.set(name, JSON.parse(name) as LedgerKey);
      const [owner, group, namespace, model] = parsed.get(name)!;
      const row = { owner, group, namespace, model, pool: shard.pool };
      if (!seesNamespace(caller, namespace) || !matchesFilters(row, request, ['owner', 'group', 'namespace'])) return;
      const key = by !== 'day' ? row[by] : timeMs < ledgerFineMs ? toDate(timeMs) : dayOf(timeMs);
      if (!byKeyAndPrice.has(key)) byKeyAndPrice.set(key, new Map());
      addRow(byKeyAndPrice.get(key)!, `${priceOf(model, timeMs) ?? ''}`, sums);
    });
  }

  const rows = [...byKeyAndPrice].map(([key, byPrice]) => toRow(key, byPrice));
  rows.sort(
    (a, b) =>
      (by === 'day' ? 0 : b.deviceHours!.held - a.deviceHours!.held || b.coreHours - a.coreHours) ||
      compareText(a.key, b.key),
  );
  const all: Tally = new Map();
  for (const byPrice of byKeyAndPrice.values()) for (const [price, sums] of byPrice) addRow(all, price, sums);
  const coverage = await coverageOf(context, live);

  const notes: string[] = [];
  if (plan.sinceMs < ledgerFineMs && (zoned || plan.sinceMs !== asked.sinceMs)) {
    notes.push(
      `before ${toDate(ledgerFineMs)} the ledger is kept by UTC day, so days and ends of the range there are UTC's`,
    );
  }
  const total: number[] = [];
  for (const sums of all.values()) addInto(total, sums);
  notes.push(...ledgerNotes(total));
  const silent = coverage.nodesExpected - coverage.nodesReporting;
  if (silent > 0 && plan.untilMs > nowMs - settings.lateHorizonMs) {
    notes.push(
      `${silent} ${silent === 1 ? 'node is' : 'nodes are'} not reporting; anything spooled will be added later`,
    );
  }
  return {
    rows,
    total: toRow('', all),
    sinceMs: plan.sinceMs,
    untilMs: Math.min(plan.untilMs, nowMs),
    notes,
    coverage,
  };
}

/** Every row of a shard's ledger in a range: the stored ones, and those of the reports not yet compacted. */
async function visitLedger(
  { store }: Context,
  shard: Shard,
  { sinceMs, untilMs, reads }: UsagePlan,
  visit: (timeMs: number, name: string, sums: number[]) => void,
): Promise<void> {
  const { steps, inputs } = await store.compacted.ledger(shard, reads, untilMs + LIMITS.reportSpanMs);
  for (const { timeMs, rows } of steps) for (const name in rows) visit(timeMs, name, rows[name]!);
  const policies = await store.policies.history(shard.pool);
  for (const input of inputs.filter(({ reports }) => reports.length > 0)) {
    for (const [timeMs, tally] of compact(input, policies, 'ledger').ledger.totals.byTime) {
      if (timeMs >= sinceMs && timeMs < untilMs) for (const [name, sums] of tally) visit(timeMs, name, sums);
    }
    await yieldTurn();
  }
}

function toRow(key: string, byPrice: Tally): UsageRow {
  const total: number[] = [];
  const row = {
    cost: undefined as number | undefined,
    idleCost: undefined as number | undefined,
    unpricedDeviceHours: 0,
  };
  for (const [price, sums] of [...byPrice].sort(([a], [b]) => compareText(a, b))) {
    addInto(total, sums);
    const { held, idle } = toDeviceHours(sums);
    if (price === '') row.unpricedDeviceHours = held;
    else
      [row.cost, row.idleCost] = [
        addKnown(row.cost, held * Number(price)),
        addKnown(row.idleCost, idle * Number(price)),
      ];
  }
  return { key, ...toLedgerFigures(total), ...row };
}

async function pricer(
  { store }: Context,
  request: GetUsageRequest,
): Promise<(model: string, timeMs: number) => number | undefined> {
  const given = Object.entries(request.prices).map(([model, perDeviceHour]): StoredPrice => {
    checkPrice(model, perDeviceHour);
    return { model, perDeviceHour, startMs: 0, recordedMs: 0 };
  });
  const stored = await store.prices.list();
  const known = new Map<string, number | undefined>();
  return (model, timeMs) => {
    const key = `${floorTo(timeMs, DAY_MS)} ${model}`;
    if (!known.has(key)) known.set(key, priceAt(given, model, timeMs) ?? priceAt(stored, model, timeMs));
    return known.get(key);
  };
}

function dayNamer(timeZone: string): (timeMs: number) => string {
  let zone: Zone;
  try {
    zone = namedZone(timeZone);
  } catch (error) {
    throw invalid(`time_zone: ${messageOf(error)}`);
  }
  const known = new Map<number, string>();
  return (timeMs) => {
    if (!known.has(timeMs)) known.set(timeMs, formatTime(timeMs, zone).slice(0, 'YYYY-MM-DD'.length));
    return known.get(timeMs)!;
  };
}
