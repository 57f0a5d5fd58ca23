import { counted } from '../../../../common/formats/quantities.js';
import { addKnown, formatDuration, MINUTE_MS, SECOND_MS } from '../../../../common/units.js';
import type { IdleHolder } from '../../../../proto/generated/poolstat/v1/devices.js';
import type { Finding } from '../../../../proto/generated/poolstat/v1/findings.js';
import type { Context } from '../../../core/context.js';
import { minorDigitsOf } from '../../../model/billing/currency.js';
import type { Holder } from '../../../model/totals/attribution.js';
import { idleHoldersOn } from '../../devices/idle.js';
import { compactNode } from '../../nodes/compact-node.js';
import { type BriefNode, type CurrentNode, currentNodes } from '../../nodes/current.js';
import type { Check, CheckResult, FindingDraft, Fleet, Verdict } from '../check.js';
import { type Identity, idOf } from '../lifecycle.js';
import { readRules, type Rule } from '../thresholds.js';
import { jobOf, nodeFinder, placeOf, verdictUnlessReady } from './fleet.js';

const KIND = 'device-idle';
/** How old a finding's hours and cost may be. */
const REFRESH_MS = MINUTE_MS;
const NODES_PER_ROUND = 100;

/** When a node is worth another look, by the time of its reports. Losing this costs only that look. */
interface Appointment {
  lookedMs: number;
  dueMs: number;
  forMs: number;
  activities: string;
}

interface Look {
  drafts: FindingDraft[];
  /** The least time before the node could have another finding. */
  waitMs: number;
  isUnknown(finding: Finding): boolean;
}

const activitiesOf = ({ cells }: BriefNode): string => cells.map(({ activity }) => activity).join();

function identityOf(node: CurrentNode, { facts, group }: Holder): Identity {
  return { ...placeOf(node), kind: KIND, group, subject: facts.id };
}

/** `spells` has a row for each model that the holder has left idle. */
function draftOf(
  node: CurrentNode,
  holder: Holder,
  spells: IdleHolder[],
  { severity }: Rule,
  currency: string,
): FindingDraft {
  const deviceIds = spells.flatMap((spell) => spell.deviceIds);
  const idleMs = Math.max(...spells.map(({ idleSeconds }) => idleSeconds)) * SECOND_MS;
  const wastedDeviceHours = spells.reduce((sum, spell) => sum + spell.wastedDeviceHours, 0);
  const wastedCost = spells.map((spell) => spell.wastedCost).reduce(addKnown, undefined);
  const isPartial = spells.some((spell) => spell.wastedCost === undefined);
  const amount = `${wastedCost?.toFixed(minorDigitsOf(currency))} ${currency}`.trim();
  const cost = wastedCost === undefined ? '' : `, which cost ${isPartial ? 'at least ' : ''}${amount}`;
  return {
    ...identityOf(node, holder),
    ...{ category: 'waste', severity, wastedDeviceHours, wastedCost },
    title: `${node.record.name} has ${counted(deviceIds.length, 'device')} held idle`,
    cause: `idle for ${formatDuration(idleMs)}, ${wastedDeviceHours.toFixed(1)} device-hours lost${cost}`,
    nextStep: 'Ask the owner to put the job to work or to stop it. Run: poolstat idle',
    sinceMs: node.lastReportMs! - idleMs,
    jobs: [jobOf(holder)],
  };
}

async function lookAt(context: Context, node: CurrentNode, rule: Rule): Promise<Look> {
  const { holders, allocationsUnknown } = node.attribution;
  const unused = holders.filter(({ holdings }) => holdings.some(({ activity }) => activity !== 'busy'));
  const unmeasured = unused.filter(({ holdings }) => holdings.some(({ activity }) => activity === 'unknown'));
  const isUnknown = ({ id }: Finding): boolean =>
    allocationsUnknown || unmeasured.some((holder) => idOf(identityOf(node, holder)) === id);
  if (unused.length === 0) return { drafts: [], waitMs: rule.forMs, isUnknown };

  const { ledger, throughMs } = await compactNode(context, node.pool, node.record.name, 'ledger');
  const behindMs = node.lastReportMs! - throughMs;
  // While a backlog is on its way, the ledger says nothing about the present.
  if (behindMs > MINUTE_MS) return { drafts: [], waitMs: 0, isUnknown: () => true };
  const { currency } = (await context.store.prices.terms()).site;
  const drafts: FindingDraft[] = [];
  for (const holder of unused) {
    const own = ledger.running.filter(({ id }) => id === holder.facts.id);
    const spells = await idleHoldersOn(context, node, own, rule.forMs);
    if (spells.length > 0) drafts.push(draftOf(node, holder, spells, rule, currency));
  }
  const longestMs = Math.max(0, ...ledger.running.flatMap(({ devices }) => devices.map((one) => one.idleSpellMs)));
  return { drafts, waitMs: longestMs >= rule.forMs ? REFRESH_MS : rule.forMs - longestMs - behindMs, isUnknown };
}

/** Devices that are held and not used. The ledger says for how long, so a node is read only when it could matter. */
export class IdleDevicesCheck implements Check {
  readonly name = 'idle devices';
  private appointments = new Map<string, Appointment>();

  constructor(private readonly context: Context) {}

  async run(listed: Finding[], fleet: Fleet): Promise<CheckResult> {
    const { context } = this;
    const ruleOf = await readRules(context);
    const briefs = await fleet();
    const nodeOf = nodeFinder(briefs);
    const withFindings = new Set(listed.map(({ node }) => node));
    const found: FindingDraft[] = [];
    const looks = new Map<string, Look>();
    for await (const node of currentNodes(
      context,
      this.dueAmong(briefs, withFindings, (pool) => ruleOf(KIND, pool)),
    )) {
      const { name } = node.record;
      const rule = ruleOf(KIND, node.pool.name)!;
      const look = await lookAt(context, node, rule);
      const lookedMs = node.lastReportMs!;
      const waitMs = look.drafts.length > 0 || withFindings.has(name) ? Math.min(look.waitMs, REFRESH_MS) : look.waitMs;
      const activities = activitiesOf(nodeOf(placeOf(node))!);
      this.appointments.set(name, { lookedMs, dueMs: lookedMs + Math.max(1, waitMs), forMs: rule.forMs, activities });
      looks.set(name, look);
      found.push(...look.drafts);
    }

    const verdictOn = (finding: Finding): Verdict => {
      if (!ruleOf(KIND, finding.pool)) return 'void';
      const look = nodeOf(finding) && looks.get(finding.node);
      if (!look) return verdictUnlessReady(nodeOf(finding)) ?? 'unchanged';
      return look.isUnknown(finding) ? { unconfirmed: "its devices' use is unknown" } : 'gone';
    };
    return { found, verdictOn };
  }

  /** The longest overdue first. It forgets the appointments of nodes that are not watched. */
  private dueAmong(
    briefs: BriefNode[],
    withFindings: Set<string>,
    ruleOf: (pool: string) => Rule | undefined,
  ): BriefNode[] {
    const watched = briefs.filter(
      ({ record, pool, status, cells }) =>
        status === 'ready' &&
        ruleOf(pool.name) &&
        (withFindings.has(record.name) || cells.some(({ state }) => state === 'allocated')),
    );
    const names = new Set(watched.map(({ record }) => record.name));
    this.appointments = new Map([...this.appointments].filter(([name]) => names.has(name)));
    const dueMsOf = (brief: BriefNode): number => {
      const known = this.appointments.get(brief.record.name);
      if (!known || known.forMs !== ruleOf(brief.pool.name)!.forMs || known.lookedMs > brief.lastReportMs!) return 0;
      return withFindings.has(brief.record.name) && known.activities !== activitiesOf(brief) ? 0 : known.dueMs;
    };
    return watched
      .map((brief) => ({ brief, dueMs: dueMsOf(brief) }))
      .filter(({ brief, dueMs }) => dueMs <= brief.lastReportMs!)
      .sort((a, b) => a.dueMs - b.dueMs)
      .slice(0, NODES_PER_ROUND)
      .map(({ brief }) => brief);
  }
}
