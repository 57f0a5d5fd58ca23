import { formatDuration, SECOND_MS } from '../../../common/units.js';
import { MAX_AHEAD_MS } from '../../../proto/rpc.js';
import type { Clock } from '../../model/clock.js';

/** What is wrong with the time. A clock that was wrong from the start never jumps, and shows only in the nodes' skews. */
export function clockConcerns(clock: Clock, skewsSeconds: number[]): string[] {
  const own = clock.concern();
  if (own) return [own];
  const skewsMs = skewsSeconds.map((seconds) => seconds * SECOND_MS);
  for (const [sign, side] of [
    [1, 'behind'],
    [-1, 'ahead of'],
  ] as const) {
    const errorsMs = skewsMs.map((skewMs) => sign * skewMs).filter((errorMs) => errorMs > MAX_AHEAD_MS);
    if (2 * errorsMs.length <= skewsMs.length) continue;
    const least = formatDuration(errorsMs.reduce((a, b) => Math.min(a, b)));
    return [`the aggregator's clock, which dates every report, is ${least} ${side} most nodes' clocks; check NTP`];
  }
  return [];
}
