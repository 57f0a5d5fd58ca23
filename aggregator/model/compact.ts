import { Facts } from '../../proto/generated/poolstat/v1/report.js';
import { KnownFacts } from '../../proto/known-facts.js';
import { decode } from '../../proto/rpc.js';
import { type HistoryState, HistoryWriter } from './history/history-writer.js';
import { TIERS } from './history/tiers.js';
import type { AllocationLedger } from './ledger/allocation-ledger.js';
import { LedgerWriter } from './ledger/ledger-writer.js';
import { unpack } from './packing.js';
import { type Policy, policyAt } from './policy.js';
import { unpackStoredReport } from './stored-report.js';
import { attributeReport } from './totals/attribution.js';

/** A node's compacted state, and the committed reports that come after it. They are read at one instant. */
export interface CompactionInput {
  node: string;
  throughMs: number;
  state: Buffer | undefined;
  facts: Buffer | undefined;
  reports: Buffer[];
  /** How many reports there are, those not read included. */
  total: number;
}

/** What is carried from one compaction of a node to the next, as stored. */
export interface CompactedState extends HistoryState {
  running: AllocationLedger[];
}

/** A node's stored state with its waiting reports taken in. The task stores it; a query only reads it. */
export interface Compaction {
  node: string;
  /** The end of the last report taken in, before and after. */
  fromMs: number;
  throughMs: number;
  history: HistoryWriter;
  ledger: LedgerWriter;
  state: () => CompactedState;
  /** Only if they have changed. */
  facts: Facts | undefined;
}

/** The result depends only on the reports and the policies, never on how the reports were split into batches. */
export function compact(
  input: CompactionInput,
  policies: readonly Policy[],
  parts: 'all' | 'ledger' | 'history',
): Compaction {
  const { node } = input;
  const { deviceIds, tiers, running }: CompactedState = input.state
    ? unpack(input.state)
    : { deviceIds: [], tiers: TIERS.map(() => ({ closed: [] })), running: [] };
  const history = new HistoryWriter({ deviceIds, tiers });
  const ledger = new LedgerWriter(node, running);
  const facts = new KnownFacts(input.facts && input.reports.length > 0 ? decode(Facts, input.facts) : undefined);
  let factsChanged = false;
  let { throughMs } = input;
  for (const member of input.reports) {
    const { fromMs, toMs, sample, facts: changes } = unpackStoredReport(member);
    // After a failover, the agent may replay what the old primary had already handed to a compaction.
    if (!sample || toMs <= throughMs) continue;
    factsChanged = facts.apply(changes, sample) || factsChanged;
    const attribution = attributeReport(node, sample, facts, toMs, policyAt(policies, toMs));
    if (parts !== 'ledger') history.add(attribution, Math.max(fromMs, throughMs), toMs);
    if (parts !== 'history') ledger.add(attribution, Math.max(fromMs, throughMs), toMs);
    throughMs = toMs;
  }
  return {
    node,
    fromMs: input.throughMs,
    throughMs,
    history,
    ledger,
    state: () => ({ deviceIds, tiers, running: ledger.running }),
    facts: factsChanged ? facts.toFacts() : undefined,
  };
}
