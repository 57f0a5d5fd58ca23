import { MINUTE_MS, SECOND_MS } from '../../../common/units.js';
import type { Finding } from '../../../proto/generated/poolstat/v1/findings.js';
import type { Context, Task } from '../../core/context.js';
import { toPoolstatError } from '../../store/errors.js';
import { Transaction } from '../../store/transaction.js';
import type { Check, CheckResult, FindingDraft, Fleet, Verdict } from './check.js';
import { fleetOnce } from './checks/fleet.js';
import { advance } from './lifecycle.js';
import { inForce } from './silencing.js';

const LEASE = { work: 'findings' } as const;
const LEASE_MS = 10 * SECOND_MS;
/** A check rests this many times as long as it took, so that on a large fleet each stays near 1% of a core. */
const REST_FACTOR = 100;
const MAX_REST_MS = 15 * SECOND_MS;
/** It also rests for each node, up to a large fleet, which it would otherwise read several times for each report. */
const REST_MS_A_NODE = 10;
const LARGE_FLEET_NODES = 1000;

function restMsOf({ restMsANode = REST_MS_A_NODE }: Check, tookMs: number, nodes: number): number {
  return Math.max(Math.min(MAX_REST_MS, REST_FACTOR * tookMs), restMsANode * Math.min(nodes, LARGE_FLEET_NODES));
}

function failureOf(check: string, cause: string): FindingDraft {
  return {
    kind: 'check-failed',
    category: 'poolstat',
    severity: 'warning',
    subject: check,
    title: `Poolstat cannot check ${check}`,
    cause,
    nextStep: "Read the aggregator's log. Until the check works again, its findings neither begin nor end.",
    waitMs: MINUTE_MS,
  };
}

/** Runs the checks in turn and stores what they find. Of several aggregators, the one with the lease does. */
export class Checker implements Task {
  readonly name = 'findings';
  readonly intervalMs = SECOND_MS;
  private readonly restsUntilMs = new Map<Check, number>();
  private readonly failures = new Map<Check, string>();

  constructor(
    private readonly context: Context,
    private readonly checks: Check[],
  ) {}

  async run(signal: AbortSignal): Promise<void> {
    const { store, now, clock } = this.context;
    const nodes = (await store.directory.all()).size;
    const roundMs = performance.now();
    const fleet = fleetOnce(this.context);
    const guardPools = await store.pools.unchangedGuard();
    for (const check of this.checks) {
      if (signal.aborted) return;
      if (roundMs < (this.restsUntilMs.get(check) ?? 0)) continue;
      const lease = await store.leases.keep(LEASE, LEASE_MS);
      if (!lease) return;
      const startMs = performance.now();
      await this.runOne(check, fleet, guardPools(lease.fence(new Transaction())));
      this.restsUntilMs.set(check, roundMs + restMsOf(check, performance.now() - startMs, nodes));
    }
    if (!(await store.leases.keep(LEASE, LEASE_MS))) return;
    await store.findings.noteChecked();
    if (clock.isInDoubt()) return;
    const silences = await store.findings.silences.all();
    const kept = new Set(inForce(silences, now()));
    const expired = [...silences].filter(([, silence]) => !kept.has(silence));
    await store.findings.silences.replace(silences, new Map(expired.map(([id]) => [id, undefined])));
  }

  /** Lets another aggregator take over at once. If Redis is away, the lease runs out instead. */
  async stop(): Promise<void> {
    await this.context.store.leases.release(LEASE).catch(() => undefined);
  }

  private async runOne(check: Check, fleet: Fleet, guards: Transaction): Promise<void> {
    const { store, now } = this.context;
    const result = await this.resultOf(check, fleet);
    // Read afresh: someone may have acknowledged one meanwhile. If that happens again now, the next round writes.
    const known = await store.findings.open.all();
    await store.findings.open.replace(known, advance(check.name, known, result, now()), guards);
  }

  private async resultOf(check: Check, fleet: Fleet): Promise<CheckResult> {
    const { store, log } = this.context;
    const records = [...(await store.findings.open.all()).values()];
    const listed = records.filter((record) => record.check === check.name && record.listsAtMs === undefined);
    try {
      const findings = listed.map(({ finding }) => finding);
      const result = await check.run(
        findings.filter(({ kind }) => kind !== 'check-failed'),
        fleet,
      );
      this.failures.delete(check);
      const verdictOn = (finding: Finding): Verdict =>
        finding.kind === 'check-failed' ? 'void' : (result.verdictOn?.(finding) ?? 'gone');
      return { found: result.found, verdictOn };
    } catch (error) {
      const { code, message } = toPoolstatError(error);
      const isNews = code !== 'unavailable' && message !== this.failures.get(check);
      log[isNews ? 'error' : 'debug']('a check failed and will be tried again', { check: check.name, error: message });
      this.failures.set(check, message);
      return { found: [failureOf(check.name, message)], verdictOn: () => ({ unconfirmed: 'its check has failed' }) };
    }
  }
}
