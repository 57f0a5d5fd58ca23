import { oneOf } from '../../../common/errors.js';
import { formatTimeWithZone, namedZone } from '../../../common/formats/time-zone.js';
import { checkLabelKey, compareLabelValues, labelOf, labelSelector } from '../../../common/node-labels.js';
import { DAY_MS, HOUR_MS } from '../../../common/units.js';
import type {
  CapacityRow,
  GetCapacityRequest,
  GetCapacityResponse,
} from '../../../proto/generated/poolstat/v1/capacity.js';
import type { Context } from '../../core/context.js';
import { compareText } from '../../core/paging.js';
import type { Call } from '../../core/service.js';
import { HeldLevels } from '../../model/capacity/held-levels.js';
import { addDeviceTime, freeMsOf, noDeviceTime, type Run } from '../../model/capacity/runs.js';
import { showHours } from '../ledger/totals.js';
import { coarseNotes, Days, ledgerRangeOf, movedEndNotes, stepNotes } from '../ledger/range.js';
import { type LedgerReading, readLedger } from '../ledger/read.js';
import { ledgerPools } from '../ledger/pools.js';
import { coverageOf } from '../nodes/coverage.js';

const DIMENSIONS = ['model', 'node', 'day', 'pool', 'label:KEY'] as const;

class CapacitySum {
  readonly time = noDeviceTime();
  heldOnlyMs = 0;

  constructor(private readonly levels: HeldLevels | undefined) {}

  add(run: Run, isHeldOnly: boolean): void {
    addDeviceTime(this.time, run);
    if (isHeldOnly) this.heldOnlyMs += run.heldMs;
    else this.levels?.add(run);
  }

  toRow(key: string): CapacityRow {
    const { time } = this;
    const statistics = this.levels?.statistics();
    return {
      key,
      deviceHours: {
        total: time.totalMs / HOUR_MS,
        held: time.heldMs / HOUR_MS,
        free: freeMsOf(time) / HOUR_MS,
        unavailable: time.unavailableMs / HOUR_MS,
        unmeasured: time.unmeasuredMs / HOUR_MS,
      },
      faultDeviceHours: time.failedMs / HOUR_MS,
      heldOnlyDeviceHours: this.heldOnlyMs / HOUR_MS,
      peakDevicesHeld: statistics?.peak,
      p95DevicesHeld: statistics?.p95,
    };
  }
}

export async function getCapacity(
  context: Context,
  request: GetCapacityRequest,
  { caller }: Call,
): Promise<GetCapacityResponse> {
  const byLabel = request.by.startsWith('label:') ? checkLabelKey(request.by.slice('label:'.length)) : undefined;
  const by = oneOf('by', byLabel ? 'label:KEY' : request.by || 'model', DIMENSIONS);
  const isFiltered = request.labels.length > 0;
  const hasLabels = labelSelector(request.labels);
  const directory = await context.store.directory.all();
  const days = new Days(request.timeZone);
  const asked = ledgerRangeOf(request, context.now(), 30 * DAY_MS);
  const pools = await ledgerPools(context, caller, request.pool);
  const sums = new Map<string, CapacitySum>();
  const total = new CapacitySum(new HeldLevels());
  let unplacedMs = 0;
  const capacity = (run: Run, pool: string, node: string | undefined): void => {
    const labels = directory.get(node ?? '')?.labels;
    if (isFiltered && node === undefined) return void (unplacedMs += run.heldMs);
    if (!hasLabels(labels)) return;
    const label = (byLabel && labelOf(labels, byLabel)) ?? '';
    const key = by === 'day' ? days.dateOf(run) : { model: run.model, node: node ?? '', pool, 'label:KEY': label }[by];
    // Levels take memory for each day of each row, and there are many nodes.
    if (!sums.has(key)) sums.set(key, new CapacitySum(by === 'node' ? undefined : new HeldLevels()));
    sums.get(key)!.add(run, node === undefined);
    total.add(run, node === undefined);
  };
  const cutsMs = by === 'day' ? days.midnights(context, asked) : [];
  const reading = await readLedger(context, caller, pools, { ...asked, cutsMs }, { capacity });

  const rows: CapacityRow[] = [];
  for (const key of [...sums.keys()].sort(byLabel ? compareLabelValues : compareText)) {
    rows.push(sums.get(key)!.toRow(key));
    await context.giveWay();
  }
  // The reading's own sums are of all nodes.
  const gaps = isFiltered ? { unmeasuredMs: total.time.unmeasuredMs, awaitedMs: 0 } : reading;
  return {
    rows,
    total: total.toRow(''),
    sinceMs: reading.sinceMs,
    untilMs: reading.untilMs,
    notes: [
      // Only the held hours that come from the ledger cannot be parted at every midnight.
      ...(total.heldOnlyMs > 0 ? await coarseNotes(context, asked, reading) : movedEndNotes(context, asked, reading)),
      ...stepNotes(asked, reading),
      ...heldOnlyNotes(total, reading),
      ...notesOn(gaps, unplacedMs),
    ],
    coverage: await coverageOf(context, pools),
  };
}

function heldOnlyNotes({ heldOnlyMs }: CapacitySum, { heldOnlyUntilMs }: LedgerReading): string[] {
  const rest =
    'only held hours are known (release 0.1.0 counted it, or it is older than --retain-pool-hourly), so the total lacks its other hours and the peak leaves it out';
  if (heldOnlyMs > 0) return [`${showHours(heldOnlyMs)} held device-hours are from a time of which ${rest}`];
  if (heldOnlyUntilMs === undefined) return [];
  return [`for some time before ${formatTimeWithZone(heldOnlyUntilMs, namedZone('UTC'))}, ${rest}`];
}

function notesOn(
  { unmeasuredMs, awaitedMs }: Pick<LedgerReading, 'unmeasuredMs' | 'awaitedMs'>,
  unplacedMs: number,
): string[] {
  const notes: [amountMs: number, rest: string][] = [
    [unplacedMs, 'held device-hours are left out, as their nodes are not known and so cannot be chosen by a label'],
    [unmeasuredMs, 'device-hours are unmeasured, as nodes were not reporting; more may have been held then'],
    [awaitedMs, "device-hours since the nodes' latest reports count as unmeasured until their next"],
  ];
  return notes.filter(([amountMs]) => amountMs > 0).map(([amountMs, rest]) => `${showHours(amountMs)} ${rest}`);
}
