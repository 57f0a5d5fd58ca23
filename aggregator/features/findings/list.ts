import { oneOf } from '../../../common/errors.js';
import { SEVERITIES, severityRank } from '../../../common/formats/events.js';
import { labelSelector } from '../../../common/node-labels.js';
import type {
  Finding,
  ListFindingsRequest,
  ListFindingsResponse,
} from '../../../proto/generated/poolstat/v1/findings.js';
import type { Context } from '../../core/context.js';
import { pageOf } from '../../core/paging.js';
import { type Caller, may, seesNamespace, seesPool } from '../../core/permissions.js';
import { findNode, poolsInScope } from '../../core/scope.js';
import type { Call } from '../../core/service.js';
import { checkFindingKind } from '../../model/finding-kinds.js';
import { coverageOf } from '../nodes/coverage.js';
import { rankOf } from './order.js';
import { presentFindings } from './present.js';
import { isOfKind } from './silencing.js';

/** A finding as the caller may see it, if at all. Waste is a job's own affair, and the rest is the fleet's. */
function asSeenBy(caller: Caller, finding: Finding): Finding | undefined {
  const jobs = finding.jobs.filter(({ namespace }) => seesNamespace(caller, namespace));
  const isVisible = finding.category === 'waste' ? jobs.length > 0 : may(caller, 'read-nodes');
  if (!isVisible || (finding.pool !== '' && !seesPool(caller, finding.pool))) return undefined;
  // Who did what is for those who may read the admins' events, and a silence can name other pools' nodes.
  const seesAuthors = may(caller, 'read-all');
  const { acknowledged, silenced } = finding;
  return {
    ...finding,
    jobs,
    jobsLeftOut: jobs.length === finding.jobs.length ? finding.jobsLeftOut : undefined,
    acknowledged: acknowledged && (seesAuthors ? acknowledged : { ...acknowledged, author: '', note: '' }),
    silenced: silenced && {
      ...silenced,
      ...(!seesAuthors && silenced.id !== 'maintenance' && { author: '', reason: '' }),
      match: seesAuthors && !caller.pools ? silenced.match : undefined,
    },
  };
}

export async function visibleFindings(context: Context, caller: Caller): Promise<Finding[]> {
  return (await presentFindings(context)).flatMap((finding) => asSeenBy(caller, finding) ?? []);
}

export async function listFindings(
  context: Context,
  request: ListFindingsRequest,
  { caller }: Call,
): Promise<ListFindingsResponse> {
  const { kind, group, labels } = request;
  const pools = await poolsInScope(context, caller, request.pool);
  const node = request.node && (await findNode(context, caller, request.node)).record.name;
  const least = request.severity ? severityRank(oneOf('severity', request.severity, SEVERITIES)) : -1;
  const hasLabels = labelSelector(labels);
  const visible = await visibleFindings(context, caller);
  if (kind !== '') checkFindingKind(kind, visible);
  const findings = visible.filter(
    (finding) =>
      (!request.pool || finding.pool === '' || finding.pool === pools[0]!.name) &&
      (!node || finding.node === node) &&
      (labels.length === 0 || (finding.node !== '' && hasLabels(finding.nodeLabels))) &&
      (!group || [finding, ...finding.jobs].some((one) => one.group.toLowerCase() === group.toLowerCase())) &&
      !(request.unhandledOnly && (finding.acknowledged ?? finding.silenced)) &&
      severityRank(finding.severity) >= least &&
      isOfKind(finding, kind),
  );
  const { page, nextPageToken } = pageOf(findings, request, rankOf);
  return { findings: page, nextPageToken, findingCount: findings.length, coverage: await coverageOf(context, pools) };
}
