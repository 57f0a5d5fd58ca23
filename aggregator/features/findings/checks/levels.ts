import { HOUR_MS, MINUTE_MS } from '../../../../common/units.js';
import type { Finding } from '../../../../proto/generated/poolstat/v1/findings.js';
import type { Node } from '../../../../proto/generated/poolstat/v1/nodes.js';
import type { Context } from '../../../core/context.js';
import type { PlacedNode } from '../../../core/scope.js';
import { type CurrentNode, currentNodes, nodeTotals } from '../../nodes/current.js';
import { type NodePast, readNodePast } from '../../nodes/past.js';
import type { Check, CheckResult, FindingDraft, Verdict } from '../check.js';
import { idOf } from '../lifecycle.js';
import { readRules, type Rule } from '../thresholds.js';
import { nodeFinder, placeOf, verdictUnlessReady, wholeFleet } from './fleet.js';
import { type Measure, MEASURES, type Reading } from './measures.js';

/** How much further back than a threshold's duration its start is looked for. */
const LOOK_BACK_MS = HOUR_MS;
/** When a whole fleet crosses a limit at once, the rest wait for the next round. */
const HISTORIES_PER_ROUND = 100;
/** A large fleet's totals would take a fifth of the heap. */
const TOTALS_PER_READ = 256;

interface Spell {
  sinceMs: number;
  measuredMs: number;
  /** The history has a reading below the limit before it. */
  hasBeginning: boolean;
}

/** The latest run of reports at or above a limit. One with no reading neither breaks it nor adds to it. */
function spellOf(reading: Reading, { rows, deviceIds }: NodePast, limit: number): Spell {
  const spell: Spell = { sinceMs: Infinity, measuredMs: 0, hasBeginning: false };
  for (const row of rows.toReversed()) {
    const value = reading.past(row, deviceIds);
    if (value === undefined) continue;
    if (value < limit) return { ...spell, hasBeginning: true };
    spell.sinceMs = row.fromMs;
    spell.measuredMs += row.toMs - row.fromMs;
  }
  return spell;
}

/** A level that is at its limit and has no finding yet. Losing this costs only another look at the history. */
interface Candidate {
  node: string;
  firstSeenMs: number;
  dueMs: number;
}

type RuleOf = Awaited<ReturnType<typeof readRules>>;

/** What one round gathers. */
interface Round {
  listed: Set<string>;
  found: FindingDraft[];
  unknown: Set<string>;
  candidates: Map<string, Candidate>;
  /** The time of the report that each ready node was judged by, and the rules that were in force. */
  reportsMs: Map<string, number>;
  ruleOf: RuleOf;
  historiesLeft: number;
}

/**
 * Disk, memory and temperature. A duration is judged from the node's own history, so it does not depend on which
 * aggregator is checking, or for how long it has been.
 */
export class LevelsCheck implements Check {
  readonly name = 'levels';
  /** It costs the most, and a level must last for minutes before it is a finding. */
  readonly restMsANode = 30;
  private last: Pick<Round, 'listed' | 'unknown' | 'candidates' | 'reportsMs' | 'ruleOf'> | undefined;

  constructor(private readonly context: Context) {}

  async run(listed: Finding[]): Promise<CheckResult> {
    const { context } = this;
    const [fleet, ruleOf] = await Promise.all([wholeFleet(context), readRules(context)]);
    const watched = new Set([...listed, ...(this.last?.candidates.values() ?? [])].map(({ node }) => node));
    const isOfInterest = (node: Node): boolean =>
      watched.has(node.name) ||
      MEASURES.some((measure) => (measure.highest(node) ?? 0) >= (ruleOf(measure.kind, node.pool)?.limit ?? Infinity));

    const round: Round = {
      listed: new Set(listed.map(({ id }) => id)),
      found: [],
      unknown: new Set(),
      candidates: new Map(),
      reportsMs: new Map(),
      ruleOf,
      historiesLeft: HISTORIES_PER_ROUND,
    };
    const nodes: (PlacedNode & { status: string })[] = [];
    for (let at = 0; at < fleet.length; at += TOTALS_PER_READ) {
      const some = fleet.slice(at, at + TOTALS_PER_READ);
      const ofInterest: PlacedNode[] = [];
      (await nodeTotals(context, some)).forEach((totals, index) => {
        const { record, pool } = some[index]!;
        nodes.push({ record, pool, status: totals.status });
        if (totals.status !== 'ready') return;
        round.reportsMs.set(record.name, totals.lastReportMs!);
        if (isOfInterest(totals)) ofInterest.push({ record, pool });
      });
      for await (const node of currentNodes(context, ofInterest)) {
        for (const measure of MEASURES) {
          const rule = ruleOf(measure.kind, node.pool.name);
          if (rule) await this.judge(node, measure, rule, round);
        }
      }
    }
    this.last = round;

    const nodeOf = nodeFinder(nodes);
    const verdictOn = (finding: Finding): Verdict => {
      if (!ruleOf(finding.kind, finding.pool)) return 'void';
      if (round.unknown.has(finding.id)) return { unconfirmed: 'it cannot be read' };
      return verdictUnlessReady(nodeOf(finding)) ?? 'gone';
    };
    return { found: round.found, verdictOn };
  }

  private async judge(node: CurrentNode, measure: Measure, rule: Rule, round: Round): Promise<void> {
    for (const reading of measure.readings(node, rule.endsBelow!)) {
      const { deviceId, value } = reading;
      if (value !== undefined && value < rule.endsBelow!) continue;
      const identity = { ...placeOf(node), kind: measure.kind, deviceId };
      const id = idOf(identity);
      const isListed = round.listed.has(id);
      if (value === undefined) round.unknown.add(id);
      if (value === undefined || value < (isListed ? rule.endsBelow! : rule.limit!)) continue;
      const sinceMs = isListed ? undefined : await this.startIfLasted(id, node, reading, rule, round);
      if (!isListed && sinceMs === undefined) continue;
      const { severity, settleMs: lingerMs } = rule;
      round.found.push({ ...identity, ...reading.describe(), category: 'threshold', severity, sinceMs, lingerMs });
    }
  }

  /** When the last round saw a level below this same limit. Most that cross one soon fall back, and need no history. */
  private lastBelowMs(id: string, node: CurrentNode, rule: Rule): number | undefined {
    const { last } = this;
    const lastRule = last?.ruleOf(rule.kind, node.pool.name);
    if (!last || lastRule?.limit !== rule.limit || lastRule?.forMs !== rule.forMs) return undefined;
    return last.listed.has(id) || last.unknown.has(id) ? undefined : last.reportsMs.get(node.record.name);
  }

  /** When a level reached its limit, if it has stayed there for the rule's duration. */
  private async startIfLasted(
    id: string,
    node: CurrentNode,
    reading: Reading,
    rule: Rule,
    round: Round,
  ): Promise<number | undefined> {
    const { limit, forMs } = rule;
    const reportMs = node.lastReportMs!;
    const key = `${id} ${limit} ${forMs}`;
    const known = this.last?.candidates.get(key);
    const belowMs = known ? undefined : this.lastBelowMs(id, node, rule);
    const dueMs = belowMs !== undefined && belowMs <= reportMs ? belowMs + forMs : reportMs;
    const candidate =
      known && known.firstSeenMs <= reportMs ? known : { node: node.record.name, firstSeenMs: reportMs, dueMs };
    round.candidates.set(key, candidate);
    if (reportMs < candidate.dueMs || round.historiesLeft-- <= 0) return undefined;

    const range = { sinceMs: reportMs - forMs - LOOK_BACK_MS, untilMs: reportMs };
    const past = await readNodePast(this.context, node.pool, node.record.name, 'raw', range);
    // While a backlog is on its way, the history says nothing about the present.
    if ((past.rows.at(-1)?.toMs ?? 0) < reportMs - MINUTE_MS) return undefined;
    const { sinceMs, measuredMs, hasBeginning } = spellOf(reading, past, limit!);
    // Raw history can be shorter than the duration, as when Redis is short of room.
    const watchedSinceMs = hasBeginning ? reportMs : candidate.firstSeenMs;
    const lastedMs = Math.max(measuredMs, reportMs - watchedSinceMs);
    if (lastedMs >= forMs) return Math.min(sinceMs, watchedSinceMs);
    candidate.dueMs = reportMs + forMs - lastedMs;
    return undefined;
  }
}
