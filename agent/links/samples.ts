import type { LinkFaultKind, LinkState } from '../../common/formats/links.js';
import { addKnown } from '../../common/units.js';
import { LinkSample } from '../../proto/generated/poolstat/v1/report.js';
import { isSlower, type MemberPast } from './member.js';
import { type Count, COUNTER_ROLES, type MemberReading } from './reading.js';

/** One physical link after a sample. */
export interface Judged {
  reading: MemberReading;
  past: MemberPast | undefined;
  faultKinds: LinkFaultKind[];
  hasBlinked: boolean;
  recentErrors: number | undefined;
  missingCounts: Count[];
}

function stateOf({ reading: { state }, past, faultKinds }: Judged): LinkState {
  if (state === 'down') return past ? 'down' : 'unused';
  return state === 'up' && faultKinds.length > 0 ? 'degraded' : state;
}

/** A report's integers must stay exact, or it could not be decoded. */
function withCounts(sample: LinkSample, judged: Judged[]): LinkSample {
  for (const { reading, recentErrors } of judged) {
    sample.recentErrors = cut(addKnown(sample.recentErrors, recentErrors));
    for (const { name, role, total, isSaturated } of reading.counts ?? []) {
      const { field } = COUNTER_ROLES[role];
      if (field) sample[field] = cut(addKnown(sample[field], total));
      if (isSaturated && !sample.saturatedCounters.includes(name)) sample.saturatedCounters.push(name);
    }
  }
  // A sum that fell when a part went missing would read as a reset, and its return as new errors.
  for (const { role, total } of judged.flatMap(({ missingCounts }) => missingCounts)) {
    const { field } = COUNTER_ROLES[role];
    if (field && sample[field] !== undefined) sample[field] = cut(sample[field] + total);
  }
  return sample;
}

const cut = (count: number | undefined): number | undefined => count && Math.min(count, Number.MAX_SAFE_INTEGER);

export function memberSample(id: string, kind: string, judged: Judged): LinkSample {
  const { reading, past } = judged;
  const { rateGbps, width, traffic } = reading;
  const usual = past?.slow?.expected ?? past?.best ?? {};
  const best = reading.state === 'down' || isSlower(reading, usual) ? usual : {};
  const expected = { expectedRateGbps: best.rateGbps, expectedWidth: best.width === width ? undefined : best.width };
  const sample = LinkSample.create({ id, kind, state: stateOf(judged), rateGbps, width, ...expected, ...traffic });
  return withCounts(sample, [judged]);
}

function stateOfSum(states: LinkState[]): LinkState {
  const used = states.filter((state) => state !== 'unused');
  if (used.length === 0) return 'unused';
  if (used.every((state) => state === 'down')) return 'down';
  if (used.some((state) => state === 'down' || state === 'degraded')) return 'degraded';
  return used.includes('unknown') ? 'unknown' : 'up';
}

export function sumSample(id: string, kind: string, judged: Judged[]): LinkSample {
  const working = judged.filter(({ reading }) => reading.state !== 'down');
  /** Unknown if it would leave a link out. */
  const sum = (some: Judged[], of: (one: Judged) => number | undefined): number | undefined => {
    const total = some.reduce((sofar, one) => sofar + (of(one) ?? NaN), 0);
    return some.length === 0 || Number.isNaN(total) ? undefined : Number(total.toFixed(3));
  };
  const isCounted = judged.length > 0 && judged.every(({ reading }) => reading.state !== 'unknown');
  const used = judged.filter(({ past }) => past);
  const rateGbps = sum(working, ({ reading }) => reading.rateGbps);
  const bestGbps = sum(used, ({ past }) => past!.best.rateGbps);
  const sample = LinkSample.create({
    id,
    kind,
    state: stateOfSum(judged.map(stateOf)),
    rateGbps,
    expectedRateGbps: isCounted && isSlower({ rateGbps: rateGbps ?? 0 }, { rateGbps: bestGbps }) ? bestGbps : undefined,
    width: isCounted ? working.length : undefined,
    expectedWidth: isCounted && used.length > working.length ? used.length : undefined,
    receiveBytesPerSecond: sum(working, ({ reading }) => reading.traffic?.receiveBytesPerSecond),
    transmitBytesPerSecond: sum(working, ({ reading }) => reading.traffic?.transmitBytesPerSecond),
  });
  return withCounts(sample, judged);
}
