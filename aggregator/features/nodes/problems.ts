import type { Problem } from '../../../proto/generated/poolstat/v1/report.js';
import type { Caller } from '../../core/permissions.js';
import type { CurrentNode } from './current.js';
import { visibleAllocations } from './describe.js';

/** Any other problem is a source that could not be read. */
export function isDisagreement({ source }: Problem): boolean {
  return source === 'self-check';
}

/** A node's problems, naming only the allocations that the caller may see. */
export function visibleProblems(node: CurrentNode, caller: Caller): Problem[] {
  return node.sample.problems.map((problem) => {
    if (!problem.subjects) return problem;
    const visible = new Set(visibleAllocations(node, caller).map(({ facts }) => facts.id));
    const allocationIds = problem.subjects.allocationIds.filter((id) => visible.has(id));
    return { ...problem, subjects: { ...problem.subjects, allocationIds } };
  });
}
