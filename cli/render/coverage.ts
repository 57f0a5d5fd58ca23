import type { Pool } from '../../proto/generated/poolstat/v1/pools.js';
import type { Coverage } from '../../proto/generated/poolstat/v1/usage.js';

/** The coverage of several pools together, as old as the oldest. */
export function coverageOfPools(pools: Pool[]): Coverage | undefined {
  const coverages = pools.flatMap(({ coverage }) => coverage ?? []);
  if (coverages.length === 0) return undefined;
  return coverages.reduce((a, b) => ({
    asOfMs: Math.min(a.asOfMs, b.asOfMs),
    nodesReporting: a.nodesReporting + b.nodesReporting,
    nodesExpected: a.nodesExpected + b.nodesExpected,
    simulated: a.simulated || b.simulated,
  }));
}
