import { groupBy } from '../../../../common/group-by.js';
import type { Event } from '../../../../proto/generated/poolstat/v1/events.js';
import type { Finding } from '../../../../proto/generated/poolstat/v1/findings.js';
import type { Context } from '../../../core/context.js';
import { USUAL_BACKLOG_REPORTS } from '../../../model/node-status.js';
import { latestStartMs } from '../../../model/recurrence.js';
import { eventScopes } from '../../../store/events.js';
import { type BriefNode, type CurrentNode, currentNodes } from '../../nodes/current.js';
import type { Check, FindingDraft, Verdict } from '../check.js';
import { idOf } from '../lifecycle.js';
import { faultDraft, jobsExposedTo, jobsHitBy } from './fault-draft.js';
import { deviceName, distinct, nodeFinder, verdictUnlessReady } from './fleet.js';

/** Devices that are not well though no fault says why. */
function unexplainedOn(node: CurrentNode, faults: FindingDraft[]): FindingDraft[] {
  const isDriverAtFault = faults.some(
    ({ category, deviceId, subject }) => category === 'fault' && !deviceId && !subject,
  );
  return node.attribution.devices.flatMap(({ sample: { id: deviceId, health, healthReason: message } }) => {
    if (health === 'ok' || isDriverAtFault || faults.some((fault) => fault.deviceId === deviceId)) return [];
    const draftOf = (kind: string, severity: string): FindingDraft =>
      faultDraft(node, { kind, severity, deviceId, message });
    if (health === 'failed') return draftOf('device-failed', 'critical');
    if (health === 'warning') return draftOf('device-warning', 'warning');
    return { ...draftOf('device-unreadable', 'info'), title: `${deviceName(node, deviceId)} cannot be read` };
  });
}

/**
 * Events come from reports in their order, so during a replay an open one may be long over. The newest report is sent
 * ahead of the backlog, and then it alone can begin a finding.
 */
async function faultsOf(
  context: Context,
  node: CurrentNode,
  open: Event[],
  listed: Map<string, Finding>,
): Promise<FindingDraft[]> {
  const { faults, agent } = node.sample;
  const isCaughtUp = (agent?.backlogReports ?? 0) <= USUAL_BACKLOG_REPORTS;
  const eventsOf = groupBy(open, (event) => idOf(faultDraft(node, event)));
  const lasting = [...eventsOf].flatMap(([id, events]) => (isCaughtUp || listed.has(id) ? events : []));
  const drafts = [...faults.filter(({ momentary }) => !momentary), ...lasting].map((sign) => faultDraft(node, sign));
  const found: FindingDraft[] = [];
  for (const [id, [draft]] of groupBy([...drafts, ...unexplainedOn(node, drafts)], idOf)) {
    const events = eventsOf.get(id) ?? [];
    const jobs = [...jobsExposedTo(node, draft!), ...(await jobsHitBy(context, node, events, listed.get(id)))];
    found.push({ ...draft!, sinceMs: events[0] && latestStartMs(events[0]), jobs: distinct(jobs) });
  }
  return found;
}

/** The faults that are in force. Only the reports of nodes with some sign of one are decoded. */
export function faultsCheck(context: Context): Check {
  return {
    name: 'faults',
    async run(listed, fleet) {
      const { store } = context;
      const briefs = await fleet();
      const nodeOf = nodeFinder(briefs);
      const open = await store.events.since(
        eventScopes(await store.pools.live()),
        Infinity,
        (event) => !!nodeOf(event),
      );
      const isSilence = ({ kind }: Event): boolean => kind === 'node-down';
      const fellSilentMs = new Map(open.filter(isSilence).map((event) => [event.node, latestStartMs(event)]));
      const eventsOf = groupBy(
        open.filter((event) => !isSilence(event)),
        ({ node }) => node,
      );

      const withFindings = new Set(listed.map(({ node }) => node));
      const isSuspect = ({ record: { name }, status, cells, lastReportMs = Infinity }: BriefNode): boolean => {
        if (status === 'ready')
          return eventsOf.has(name) || withFindings.has(name) || cells.some(({ health }) => health !== 'ok');
        // A fault in a node's last report can be why it fell silent. One that is replaying has got past that report.
        const isLastReport = lastReportMs <= (fellSilentMs.get(name) ?? -Infinity) && !withFindings.has(name);
        return isLastReport && (eventsOf.has(name) || cells.some(({ health }) => health === 'failed'));
      };
      const byId = new Map(listed.map((finding) => [finding.id, finding]));
      const found: FindingDraft[] = [];
      const unreadable = new Set<string>();
      for await (const node of currentNodes(context, briefs.filter(isSuspect))) {
        const { name } = node.record;
        for (const { id, health } of node.sample.devices) if (health === 'unknown') unreadable.add(`${name} ${id}`);
        found.push(...(await faultsOf(context, node, eventsOf.get(name) ?? [], byId)));
      }
      const verdictOn = (finding: Finding): Verdict =>
        finding.kind !== 'device-unreadable' && unreadable.has(`${finding.node} ${finding.deviceId}`)
          ? { unconfirmed: 'its device cannot be read' }
          : (verdictUnlessReady(nodeOf(finding)) ?? 'gone');
      return { found, verdictOn };
    },
  };
}
