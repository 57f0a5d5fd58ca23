import { MINUTE_MS } from '../../../../common/units.js';
import type { Problem } from '../../../../proto/generated/poolstat/v1/report.js';
import type { Context } from '../../../core/context.js';
import { type CurrentNode, currentNodes } from '../../nodes/current.js';
import { isDisagreement } from '../../nodes/problems.js';
import type { Check, FindingDraft } from '../check.js';
import { holdersOf, jobsOf, nodeFinder, placeOf, verdictUnlessReady } from './fleet.js';

function draftOf(node: CurrentNode, problem: Problem): FindingDraft {
  const { source, kind = '', message, subjects } = problem;
  const { name } = node.record;
  const { holders, devices } = node.attribution;
  const touched = [
    ...holders.filter(({ facts }) => subjects?.everyAllocation || subjects?.allocationIds.includes(facts.id)),
    ...holdersOf(devices.filter(({ facts }) => subjects?.deviceIds.includes(facts.id))),
  ];
  const about = { ...placeOf(node), category: 'data', cause: message, jobs: jobsOf(touched) } as const;
  return isDisagreement(problem)
    ? {
        ...about,
        kind: 'sources-disagree',
        subject: kind,
        severity: 'warning',
        title: `${name} fails a self-check: ${kind}`,
        nextStep: `The hours that it touches are billed as estimated. Run: poolstat node ${name}`,
      }
    : {
        ...about,
        kind: 'source-unreadable',
        subject: source,
        severity: 'info',
        title: `${name} cannot read ${source}`,
        nextStep: 'What that source gives is unknown meanwhile. On the host, run: poolstat-agent doctor',
      };
}

/** Sources that agents cannot read, and those that disagree. */
export function sourcesCheck(context: Context): Check {
  return {
    name: 'sources',
    async run(_listed, fleet) {
      const briefs = await fleet();
      const troubled = briefs.filter(({ status, problemCount }) => status === 'ready' && problemCount > 0);
      const found: FindingDraft[] = [];
      for await (const node of currentNodes(context, troubled)) {
        // A source that fails now and then is one finding.
        for (const problem of node.sample.problems) found.push({ ...draftOf(node, problem), lingerMs: MINUTE_MS });
      }
      const nodeOf = nodeFinder(briefs);
      return { found, verdictOn: (finding) => verdictUnlessReady(nodeOf(finding)) ?? 'gone' };
    },
  };
}
