import { floorTo } from '../../../common/units.js';
import type { AllocationFacts } from '../../../proto/generated/poolstat/v1/report.js';
import { Tallies } from '../tally.js';
import type { Holder, NodeAttribution } from '../totals/attribution.js';
import { type AllocationLedger, deviceLedgerOf, openLedger, outline, rename } from './allocation-ledger.js';
import { DayParts, type Span } from './day-parts.js';
import { LabelChooser } from './label-values.js';
import { type LedgerKey, parseRowName, rowName } from './ledger-key.js';
import {
  chargeCompute,
  chargeDevice,
  emptyLedgerSums,
  LEDGER_STEP_MS,
  LedgerSum,
  qualify,
  stepsOf,
} from './ledger-sums.js';
import { type FiledPiece, filePieces, oldPieces, type Piece } from './pieces.js';
import { type BillingSite, DEFAULT_SITE } from './site.js';
import { recordWork } from './work.js';

/** The two places besides its own sums that an allocation's use of one model is added to. */
interface Account {
  stepMs: number;
  model: string;
  row: number[];
  piece: Piece;
}

interface Running {
  ledger: AllocationLedger;
  /** The facts last taken in, and the account last charged; both are looked up again only when they change. */
  facts?: AllocationFacts;
  account?: Account;
}

/** An agent that restarts while it cannot ask a runtime knows less than the ledger, whose names then stand. */
function hasForgotten({ runtime, name }: AllocationFacts, ledger: AllocationLedger): boolean {
  return (runtime === '' && ledger.runtime !== '') || (name === '' && ledger.name !== '');
}

/** Charges a node's reports, in order, to its allocations and to the ledger's totals. */
export class LedgerWriter {
  readonly totals = new Tallies();
  readonly finished: AllocationLedger[] = [];
  /** Those whose search terms have grown. */
  readonly renamed = new Set<AllocationLedger>();
  /** It began a record from facts without names, which a record that it was not given may have had. */
  hasOpenedNameless = false;
  private readonly byId: Map<string, Running>;
  private readonly parts: DayParts;

  constructor(
    private readonly node: string,
    running: AllocationLedger[],
    site: BillingSite = DEFAULT_SITE,
    private readonly labels: LabelChooser = new LabelChooser(site),
    private readonly isNotingFaults: boolean = false,
    /** Only `totals` will be read, so the records need no outlines. */
    private readonly isForTotals: boolean = false,
  ) {
    this.parts = DayParts.of(site.timeZone);
    for (const ledger of running) ledger.pieces = [...(ledger.pieces ?? []), ...oldPieces(ledger, this.parts)];
    this.byId = new Map(running.map((ledger) => [ledger.id, { ledger }]));
  }

  get running(): AllocationLedger[] {
    return [...this.byId.values()].map(({ ledger }) => ledger);
  }

  add(node: NodeAttribution, fromMs: number, toMs: number): void {
    const { holders, allocationsUnknown } = node;
    this.charge(holders, { fromMs, toMs });
    if (!this.isForTotals) recordWork(node, { fromMs, toMs }, ({ facts }) => this.byId.get(facts.id)!.ledger);
    if (this.byId.size === holders.length) return;
    // An agent that cannot list allocations repeats those that it knew, so one that it drops has ended.
    // It says nothing of those from before it started.
    this.finishWhere(({ endMs }) => (allocationsUnknown ? endMs === fromMs : endMs < toMs));
  }

  /** Charges some holders, and says nothing of the others. */
  charge(holders: Holder[], span: Span): void {
    const steps = stepsOf(span);
    for (const holder of holders) {
      const running = this.runningOf(holder, span.fromMs);
      const { ledger } = running;
      if (span.fromMs > ledger.endMs)
        qualify(ledger.sums, LedgerSum.UnmeasuredAllocationMs, span.fromMs - ledger.endMs);
      for (const step of steps) {
        const durationMs = step.toMs - step.fromMs;
        // CPU and memory go under the model of the first device, so that a row by model shows what went with it.
        const { row, piece } = this.accountOf(running, holder, step, holder.holdings[0]?.device.facts.model ?? '');
        for (const sums of [row, piece.sums, ledger.sums]) chargeCompute(sums, holder, durationMs);
        for (const holding of holder.holdings) {
          const { row, piece } = this.accountOf(running, holder, step, holding.device.facts.model);
          for (const sums of [row, piece.sums, ledger.sums, deviceLedgerOf(ledger, holding).sums])
            chargeDevice(sums, holding, durationMs);
        }
      }
      ledger.endMs = span.toMs;
      if (!this.isForTotals) outline(ledger, holder, span.fromMs, span.toMs);
    }
  }

  /** Takes the pieces of days that are over out of the records, for the store to keep apart. */
  file(): FiledPiece[] {
    return [...this.finished, ...this.running].flatMap((ledger) => filePieces(ledger, this.parts));
  }

  finishWhere(hasEnded: (ledger: AllocationLedger) => boolean): void {
    for (const [id, { ledger }] of this.byId) {
      if (!hasEnded(ledger)) continue;
      this.byId.delete(id);
      this.renamed.delete(ledger);
      this.finished.push(ledger);
    }
  }

  private runningOf(holder: Holder, fromMs: number): Running {
    let running = this.byId.get(holder.facts.id);
    if (!running) {
      this.byId.set(holder.facts.id, (running = { ledger: openLedger(this.node, holder, fromMs) }));
      this.hasOpenedNameless ||= holder.facts.runtime === '' || holder.facts.name === '';
      if (this.isNotingFaults) running.ledger.faultKinds = [];
    }
    const { ledger } = running;
    if (hasForgotten(holder.facts, ledger)) return running;
    if (
      running.facts !== holder.facts ||
      ledger.group !== holder.group ||
      ledger.reservedCores !== holder.reservedCores
    ) {
      if (rename(ledger, holder).length > 0) this.renamed.add(ledger);
      running.facts = holder.facts;
      running.account = undefined;
    }
    return running;
  }

  private accountOf(running: Running, holder: Holder, step: Span, model: string): Account {
    const stepMs = floorTo(step.fromMs, LEDGER_STEP_MS);
    if (running.account?.stepMs !== stepMs || running.account.model !== model) {
      const { owner, group, namespace, queue } = running.ledger;
      const labels = this.labelsOf(holder.facts, running.ledger, stepMs);
      const name = rowName({ owner, group, namespace, model, queue, labels, isOld: false });
      this.totals.add(stepMs, name, emptyLedgerSums());
      const row = this.totals.byTime.get(stepMs)!.get(name)!;
      running.account = { stepMs, model, row, piece: this.pieceOf(running.ledger, name, step) };
    }
    running.account.piece.toMs = step.toMs;
    return running.account;
  }

  private labelsOf(facts: AllocationFacts, ledger: AllocationLedger, stepMs: number): LedgerKey['labels'] {
    const standing = hasForgotten(facts, ledger) ? ledger.pieces?.at(-1) : undefined;
    return this.labels.choose(standing ? Object.fromEntries(parseRowName(standing.row).labels) : facts.labels, stepMs);
  }

  /** A long pause begins a new piece, so that prorating a piece spreads nothing over it. */
  private pieceOf(ledger: AllocationLedger, row: string, { fromMs, toMs }: Span): Piece {
    const pieces = (ledger.pieces ??= []);
    const last = pieces.findLast((piece) => piece.row === row);
    if (last && last.fromMs >= this.parts.startOf(fromMs) && fromMs - last.toMs < LEDGER_STEP_MS) return last;
    pieces.push({ fromMs, toMs, row, sums: emptyLedgerSums() });
    return pieces.at(-1)!;
  }
}
