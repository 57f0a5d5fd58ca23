import { Facts } from '../../proto/generated/poolstat/v1/report.js';
import { KnownFacts } from '../../proto/known-facts.js';
import { decode } from '../../proto/rpc.js';
import { CapacityWriter } from './capacity/capacity-writer.js';
import { type PackedRun, packRun, unpackRun } from './capacity/runs.js';
import { type AgentNews, takeNews } from './endings/news.js';
import { accountForGap, accountForSilence, type GapRules } from './gaps.js';
import { type HistoryState, HistoryWriter } from './history/history-writer.js';
import { packChunk } from './history/packed-chunk.js';
import { TIERS } from './history/tiers.js';
import { noteFaults } from './jobs/faults.js';
import type { AllocationLedger } from './ledger/allocation-ledger.js';
import type { LabelChooser } from './ledger/label-values.js';
import { LedgerWriter } from './ledger/ledger-writer.js';
import type { FiledPiece } from './ledger/pieces.js';
import type { BillingSite } from './ledger/site.js';
import { type Stay, staysWithin } from './node-stays.js';
import { unpack } from './packing.js';
import { policyAt } from './policy.js';
import { unpackStoredReport } from './stored-report.js';
import { attributeReport } from './totals/attribution.js';

/** What decides how a pool's reports are counted. */
export interface CompactionRules extends Omit<GapRules, 'stays'> {
  site: BillingSite;
  labels?: LabelChooser;
  /**
   * Whether new records list their faults, and the tiers' chunks are packed. Not while an aggregator of format 1 can
   * run, which would add no faults and read no such chunk.
   */
  hasCurrentFormat?: boolean;
  staysOf: (node: string) => readonly Stay[];
}

/** A node's compacted state, and the committed reports that come after it. They are read at one instant. */
export interface CompactionInput {
  node: string;
  throughMs: number;
  state: Buffer | undefined;
  facts: Buffer | undefined;
  capacity?: Buffer;
  reports: Buffer[];
  /** How many reports there are, those not read included. */
  total: number;
}

/** What is carried from one compaction of a node to the next, as stored. */
export interface CompactedState extends HistoryState {
  running: AllocationLedger[];
}

/** Stored apart from the state, since totals read it and not the state, and release 0.1.0 would drop it from there. */
export interface CapacityState {
  runs: PackedRun[];
  /** How far the runs go. If the node is compacted further than this, release 0.1.0 did it. */
  throughMs?: number;
  /** The end of the latest time that release 0.1.0 compacted, and so has no runs. */
  heldOnlyUntilMs?: number;
  /** Of the last report. */
  clockSkewSeconds?: number;
}

/** A node's stored state with its waiting reports taken in. The task stores it; a query only reads it. */
export interface Compaction {
  node: string;
  /** The end of the last report taken in, before and after. */
  fromMs: number;
  throughMs: number;
  history: HistoryWriter;
  ledger: LedgerWriter;
  capacity: CapacityWriter;
  /** The pieces that have left the allocations' records, when all parts are compacted. */
  filed: FiledPiece[];
  /** How allocations ended whose records an earlier compaction has stored. */
  lateNews: AgentNews[];
  state: () => CompactedState;
  capacityState: () => CapacityState;
  /** As in `CapacityState`. */
  heldOnlyUntilMs: number | undefined;
  /** Adds the time from the last report on to `capacity`. No report may follow. */
  addSilence: (untilMs: number) => void;
  /** Only if they have changed. */
  facts: Facts | undefined;
}

/**
 * The result depends only on the reports and the rules, never on how the reports were split into batches. The part
 * `totals` is the ledger's totals and the capacity, without the allocations' own records.
 */
export function compact(
  input: CompactionInput,
  rules: CompactionRules,
  parts: 'all' | 'ledger' | 'totals' | 'history',
): Compaction {
  const { node } = input;
  const { deviceIds, tiers, running }: CompactedState = input.state
    ? unpack(input.state)
    : { deviceIds: [], tiers: TIERS.map(() => ({ closed: [] })), running: [] };
  const carried: CapacityState = input.capacity ? unpack(input.capacity) : { runs: [] };
  const heldOnlyUntilMs = input.throughMs > (carried.throughMs ?? 0) ? input.throughMs : carried.heldOnlyUntilMs;
  const history = new HistoryWriter({ deviceIds, tiers });
  const ledger = new LedgerWriter(node, running, rules.site, rules.labels, rules.hasCurrentFormat, parts === 'totals');
  const capacity = new CapacityWriter(node, carried.runs.map(unpackRun));
  const gapRules: GapRules = { ...rules, stays: rules.staysOf(node) };
  const storedFacts = (): Facts | undefined => input.facts && decode(Facts, input.facts);
  const facts = new KnownFacts(input.reports.length > 0 ? storedFacts() : undefined);
  const lateNews: AgentNews[] = [];
  let factsChanged = false;
  let { throughMs } = input;
  let { clockSkewSeconds } = carried;
  for (const member of input.reports) {
    const report = unpackStoredReport(member);
    const { toMs, sample } = report;
    // After a failover, the agent may replay what the old primary had already handed to a compaction.
    if (!sample || toMs <= throughMs) continue;
    const fromMs = Math.max(report.fromMs, throughMs);
    const before = throughMs > 0 && fromMs > throughMs ? { facts: facts.toFacts(), clockSkewSeconds } : undefined;
    factsChanged = facts.apply(report.facts, sample) || factsChanged;
    clockSkewSeconds = sample.agent?.clockSkewSeconds;
    const attribution = attributeReport(node, sample, facts, toMs, policyAt(rules.policies, toMs));
    if (parts === 'all' || parts === 'history') history.add(attribution, fromMs, toMs);
    if (parts !== 'history') {
      if (before) {
        const after = { facts: facts.toFacts(), clockSkewSeconds };
        accountForGap(ledger, capacity, { fromMs: throughMs, toMs: fromMs, before, after, attribution }, gapRules);
      }
      ledger.add(attribution, fromMs, toMs);
      if (sample.faults.length > 0) noteFaults([...ledger.finished, ...ledger.running], sample.faults, fromMs);
      if (sample.endings)
        lateNews.push(...takeNews(sample.endings.allocations, toMs, [...ledger.finished, ...ledger.running]));
      const state = staysWithin(gapRules.stays, fromMs, toMs).at(-1)?.state ?? 'active';
      capacity.addReport(attribution, state, { fromMs, toMs });
    }
    throughMs = toMs;
  }
  history.updateTiers();
  if (parts === 'all' && rules.hasCurrentFormat)
    for (const chunk of history.chunks.flat()) chunk.bytes = packChunk(chunk.bytes);
  return {
    ...{ node, fromMs: input.throughMs, throughMs, history, ledger, capacity, lateNews, heldOnlyUntilMs },
    filed: parts === 'all' ? ledger.file() : [],
    state: () => ({ deviceIds, tiers, running: ledger.running }),
    capacityState: () => ({ runs: capacity.open.map(packRun), throughMs, heldOnlyUntilMs, clockSkewSeconds }),
    addSilence(untilMs) {
      const devices = input.reports.length > 0 ? [...facts.devices.values()] : (storedFacts()?.devices ?? []);
      accountForSilence(capacity, devices, { fromMs: throughMs, toMs: untilMs }, gapRules);
    },
    facts: factsChanged ? facts.toFacts() : undefined,
  };
}
