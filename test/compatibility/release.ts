import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Spool } from '../../agent/delivery/spool.js';
import { readReceivers } from '../../aggregator/core/settings/receivers.js';
import { connect } from '../../client/connect.js';
import { silentLogger } from '../../common/log.js';
import { HOUR_MS } from '../../common/units.js';
import { startStandIn } from '../support/alert-services.js';
import { onCleanup, temporaryDir } from '../support/cleanup.js';
import { startLab } from '../support/lab.js';

/** Every release's fixtures are written and opened at this time, so that nothing in them has expired. */
export const NOW_MS = Date.UTC(2026, 2, 2, 0, 30);
export const START_MS = NOW_MS - 2 * HOUR_MS;

/** An aggregator with keys on, whose made-up sealing key opens the fixtures' signing key. It tells Slack of one kind. */
export async function startFixtureLab(nowMs: number, redisUrl?: string) {
  const dataDir = temporaryDir();
  mkdirSync(join(dataDir, 'secrets'));
  writeFileSync(join(dataDir, 'secrets/sealing.key'), '00'.repeat(32));
  const slack = await startStandIn('slack');
  const receivers = readReceivers([{ ...slack.entry, wait: '0', routes: [{ kind: 'link-down' }] }]);
  const lab = await startLab(nowMs, { noAuth: false, dataDir, redisUrl, poolShards: 2, receivers });
  const keyFile = join(dataDir, 'admin.key');
  const poolstat = connect({ address: lab.grpc, keyFile, timeoutMs: 60_000 });
  onCleanup(() => poolstat.close());
  return Object.assign(lab, { keyFile, poolstat, slack });
}

export type FixtureLab = Awaited<ReturnType<typeof startFixtureLab>>;

export function openSpool(folder: string, monotonicMs: () => number): Spool {
  const clock = { monotonicMs, wallMs: () => START_MS + monotonicMs(), bootId: 'boot' };
  return new Spool({ folder, pool: 'lab', maxBytes: 2 ** 30, clock, log: silentLogger });
}
