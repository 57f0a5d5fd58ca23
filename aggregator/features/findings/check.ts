import type { Severity } from '../../../common/formats/events.js';
import type { FindingCategory } from '../../../common/formats/findings.js';
import type { Finding } from '../../../proto/generated/poolstat/v1/findings.js';
import type { BriefNode } from '../nodes/current.js';

/** What a check knows about something that it has found. */
export interface FindingDraft
  extends
    Pick<Finding, 'kind' | 'title' | 'cause' | 'nextStep'>,
    Partial<Pick<Finding, 'pool' | 'node' | 'deviceId' | 'group' | 'jobs' | 'simulated'>>,
    Partial<Pick<Finding, 'happenedMs' | 'wastedDeviceHours' | 'wastedCost'>> {
  category: FindingCategory;
  severity: Severity;
  /** Tells apart findings of one kind that have the same pool, node, device and group. */
  subject?: string;
  /** The default is when it is first found. */
  sinceMs?: number;
  /** It is listed only once it has been found for this long without a break. */
  waitMs?: number;
  /** It ends only once it has not been found for this long. */
  lingerMs?: number;
}

/**
 * What it means that a finding was not found again. "gone" ends it once it has lingered. "void" ends it at once: its
 * node was retired, or its threshold turned off. "unchanged" says that the check saw no need to look, and
 * `unconfirmed` why it could not.
 */
export type Verdict = 'gone' | 'void' | 'unchanged' | { unconfirmed: string };

export interface CheckResult {
  found: FindingDraft[];
  /** Asked about each of the check's findings that is not in `found`. The default is "gone". */
  verdictOn?(finding: Finding): Verdict;
}

export type Fleet = () => Promise<BriefNode[]>;

/** Looks for one family of findings. If it throws, its findings stay, and its failure is one more. */
export interface Check {
  /** It is stored with each of its findings. */
  name: string;
  /** It rests at least this long for each node of the fleet. The default suits what is urgent. */
  restMsANode?: number;
  /** `listed` is what it has listed now. `fleet` gives every node that is not retired, read once for a round of checks. */
  run(listed: Finding[], fleet: Fleet): Promise<CheckResult>;
}
