import type { AllocationFacts } from '../../../proto/generated/poolstat/v1/report.js';
import { Tallies } from '../tally.js';
import type { Holder, NodeAttribution } from '../totals/attribution.js';
import { type AllocationLedger, deviceLedgerOf, openLedger, outline, rename } from './allocation-ledger.js';
import { chargeCompute, chargeDevice, emptyLedgerSums, type LedgerKey, ledgerParts } from './ledger-sums.js';

interface Running {
  ledger: AllocationLedger;
  /** The facts last taken in, and the row of the totals last charged; both are looked up again only when they change. */
  facts?: AllocationFacts;
  charged?: { stepMs: number; model: string; row: number[] };
}

/** An agent that restarts while it cannot ask a runtime knows less than the ledger, whose names then stand. */
function hasForgotten({ runtime, name }: AllocationFacts, ledger: AllocationLedger): boolean {
  return (runtime === '' && ledger.runtime !== '') || (name === '' && ledger.name !== '');
}

/** Charges a node's reports, in order, to its allocations and to the totals by owner, group, namespace and model. */
export class LedgerWriter {
  readonly totals = new Tallies();
  readonly finished: AllocationLedger[] = [];
  /** Those whose search terms have grown. */
  readonly renamed = new Set<AllocationLedger>();
  private readonly byId: Map<string, Running>;

  constructor(
    private readonly node: string,
    running: AllocationLedger[],
  ) {
    this.byId = new Map(running.map((ledger) => [ledger.id, { ledger }]));
  }

  get running(): AllocationLedger[] {
    return [...this.byId.values()].map(({ ledger }) => ledger);
  }

  add({ holders, allocationsUnknown }: NodeAttribution, fromMs: number, toMs: number): void {
    const parts = ledgerParts(fromMs, toMs);
    for (const holder of holders) {
      const running = this.runningOf(holder, fromMs);
      const { ledger } = running;
      for (const { stepMs, durationMs } of parts) {
        // CPU and memory go under the model of the first device, so that a row by model shows what went with it.
        chargeCompute(this.rowOf(running, stepMs, holder.holdings[0]?.device.facts.model ?? ''), holder, durationMs);
        chargeCompute(ledger.sums, holder, durationMs);
        for (const holding of holder.holdings) {
          chargeDevice(this.rowOf(running, stepMs, holding.device.facts.model), holding, durationMs);
          chargeDevice(ledger.sums, holding, durationMs);
          chargeDevice(deviceLedgerOf(ledger, holding).sums, holding, durationMs);
        }
      }
      outline(ledger, holder, fromMs, toMs);
    }
    if (this.byId.size === holders.length) return;
    // An agent that cannot list allocations repeats those that it knew, so one that it drops has ended.
    // It says nothing of those from before it started.
    this.finishWhere(({ endMs }) => (allocationsUnknown ? endMs === fromMs : endMs < toMs));
  }

  /** Finishes the allocations last seen before a time. */
  finishBefore(timeMs: number): void {
    this.finishWhere(({ endMs }) => endMs < timeMs);
  }

  private finishWhere(hasEnded: (ledger: AllocationLedger) => boolean): void {
    for (const [id, { ledger }] of this.byId) {
      if (!hasEnded(ledger)) continue;
      this.byId.delete(id);
      this.renamed.delete(ledger);
      this.finished.push(ledger);
    }
  }

  private runningOf(holder: Holder, fromMs: number): Running {
    let running = this.byId.get(holder.facts.id);
    if (!running) this.byId.set(holder.facts.id, (running = { ledger: openLedger(this.node, holder, fromMs) }));
    const { ledger } = running;
    if (hasForgotten(holder.facts, ledger)) return running;
    if (
      running.facts !== holder.facts ||
      ledger.group !== holder.group ||
      ledger.reservedCores !== holder.reservedCores
    ) {
      if (rename(ledger, holder).length > 0) this.renamed.add(ledger);
      running.facts = holder.facts;
      running.charged = undefined;
    }
    return running;
  }

  private rowOf(running: Running, stepMs: number, model: string): number[] {
    if (running.charged?.stepMs !== stepMs || running.charged.model !== model) {
      const { owner, group, namespace } = running.ledger;
      const name = JSON.stringify([owner, group, namespace, model] satisfies LedgerKey);
      this.totals.add(stepMs, name, emptyLedgerSums());
      running.charged = { stepMs, model, row: this.totals.byTime.get(stepMs)!.get(name)! };
    }
    return running.charged.row;
  }
}
