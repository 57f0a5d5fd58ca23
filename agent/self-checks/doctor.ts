import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND_MS } from '../../common/units.js';
import type { Problem } from '../../proto/generated/poolstat/v1/report.js';
import { Sampler } from '../sampler.js';
import type { AgentSettings } from '../settings.js';
import type { Check, SourceContext } from '../source.js';
import { type DisagreementKind, type Reading, REMEDIES } from './disagreement.js';
import { SELF_CHECK_SOURCE } from './self-checks.js';

/** Rates need a span. */
const SPAN_MS = SECOND_MS;
/** Enough for a job that was just starting or ending to be seen by every source. */
const SECOND_LOOK_MS = 3 * SECOND_MS;
const MAX_NAMES_SHOWN = 5;

const disagreementsOf = ({ sample }: Reading): Problem[] =>
  sample.problems.filter(({ source }) => source === SELF_CHECK_SOURCE);

/** Samples the host the way the agent does. If the sources disagree, it looks again before it believes that. */
export async function readForDoctor(context: SourceContext, settings: AgentSettings): Promise<Reading> {
  const sampler = new Sampler(context, settings);
  try {
    await Promise.all([sampler.start(), sleep(SPAN_MS)]);
    const first = await sampler.read();
    if (disagreementsOf(first).length === 0) return first;
    await sleep(SECOND_LOOK_MS);
    return await sampler.read();
  } finally {
    await sampler.stop();
  }
}

export function checkAgreement(reading: Reading): Check[] {
  const source = SELF_CHECK_SOURCE;
  if (reading.sample.allocationsUnknown)
    return [{ source, outcome: 'warning', detail: 'nothing could be compared, as the allocations are unknown' }];
  const checks = disagreementsOf(reading).map(({ kind, message, subjects }): Check => {
    const names = reading.facts.allocations
      .filter(({ id }) => subjects?.allocationIds.includes(id))
      .map(({ id, name }) => (name ? `${name} (${id})` : id));
    if (names.length > MAX_NAMES_SHOWN) names.splice(MAX_NAMES_SHOWN, Infinity, 'and others');
    const detail = `${kind}: ${message}${names.length > 0 ? `; allocations: ${names.join(', ')}` : ''}`;
    return { source, outcome: 'warning', detail, remedy: REMEDIES[kind as DisagreementKind] };
  });
  return checks.length > 0 ? checks : [{ source, outcome: 'ok', detail: 'grants, processes and totals agree' }];
}
