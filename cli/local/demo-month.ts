import { connectionSettings } from '../../common/connection.js';
import type { Logger } from '../../common/log.js';
import { defaultSettings } from '../../common/settings.js';
import { HOUR_MS, MINUTE_MS } from '../../common/units.js';
import { addMonths, monthAt, monthSpan } from '../../aggregator/model/billing/months.js';
import { LedgerServiceDefinition } from '../../proto/generated/poolstat/v1/ledger.js';
import { NodeServiceDefinition } from '../../proto/generated/poolstat/v1/nodes.js';
import { StatementServiceDefinition } from '../../proto/generated/poolstat/v1/statements.js';
import { planCadence } from '../../simulator/cadence.js';
import { steadyFleet } from '../../simulator/fleets.js';
import { FleetSender } from './fleet-sender.js';
import type { LocalAggregator } from './local-aggregator.js';

const ZONE = 'UTC';
const TRIAL_NODES = 4;
const TRIAL_MS = 6 * HOUR_MS;

/** A month in whose last hours a few nodes ran, and that was closed afterwards. A whole month would load too slowly. */
export interface DemoMonth {
  month: string;
  fromMs: number;
  toMs: number;
  closedMs: number;
}

/** The latest month that can have been closed by `beforeMs` without force. */
export function planDemoMonth(beforeMs: number, lateHorizonMs: number): DemoMonth {
  const waitMs = lateHorizonMs + 9 * HOUR_MS;
  const month = addMonths(monthAt(beforeMs - waitMs, ZONE), -1);
  const endMs = monthSpan(month, ZONE).toMs;
  // The nodes are retired in time to leave nothing in the next month.
  const toMs = endMs - 15 * MINUTE_MS;
  return { month, fromMs: toMs - Math.min(TRIAL_MS, lateHorizonMs / 2), toMs, closedMs: endMs + waitMs };
}

/** Goes through the month as a site would. `goTo` moves the aggregator's clock. */
export async function closeDemoMonth(
  { client, grpcAddress }: LocalAggregator,
  { month, fromMs, toMs, closedMs }: DemoMonth,
  { pool, seed, log, goTo }: { pool: string; seed: number; log: Logger; goTo: (timeMs: number) => void },
): Promise<void> {
  const site = { currency: 'USD', timeZone: ZONE, issuer: 'Poolstat demo' };
  await client.call(LedgerServiceDefinition, 'updateBillingSettings', site);

  goTo(toMs);
  const plans = steadyFleet('sim-retired', TRIAL_NODES, seed).map((plan) => ({ ...plan, silentFromMs: toMs }));
  const historyMs = toMs - fromMs;
  const fleet = new FleetSender({
    plans,
    cadence: planCadence(toMs, { historyMs, fineMs: historyMs, intervalMs: MINUTE_MS }),
    pool,
    aggregators: [grpcAddress],
    connection: defaultSettings(connectionSettings),
    log,
  });
  await fleet.sendHistory().finally(() => fleet.stop());
  for (const { name } of plans)
    await client.call(NodeServiceDefinition, 'setNodeState', { node: name, state: 'retired' });

  goTo(closedMs);
  const credit = { month, account: 'llm', amount: '-25', reason: 'a run that had to be repeated', author: 'demo' };
  await client.call(StatementServiceDefinition, 'adjustStatement', credit);
  // Force matters only if the demo's flags keep too little of the ledger.
  await client.call(StatementServiceDefinition, 'closeStatement', { month, force: true });
}
