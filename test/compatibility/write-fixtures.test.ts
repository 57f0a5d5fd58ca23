// `npm run fixtures` writes this version's fixtures. Use Redis 7.0, whose dump every later Redis and Valkey can load.
import { execFileSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { createAuthority, type Identity, issueServerCertificate } from '../../aggregator/server/certificates.js';
import { PACKAGE_ROOT, VERSION } from '../../common/package-info.js';
import { MINUTE_MS } from '../../common/units.js';
import { siteOn } from '../support/findings-site.js';
import { indexed, migrated } from '../support/migration.js';
import { runProgram } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { eventually } from '../support/wait.js';
import { answersOf } from './questions.js';
import { openSpool, START_MS, startFixtureLab } from './release.js';
import {
  FEBRUARY_MS,
  handleFindings,
  labReport,
  liveThroughFebruary,
  liveThroughLastHours,
  setUpSite,
} from './stories.js';

/** Keys that only background work writes, or that no answer would miss. */
const MUST_HOLD = [
  ...['ledger-hours', 'ledger-midnights', 'pieces', 'capacity', 'capacity-gaps', 'label-values', 'reports:gpu-1'],
  ...['job-index:entries', 'job-index:rosters', 'statements:billed:2026-02', 'outbox:slack'],
];
/** Sentences that are made for each answer, and that a later release may word otherwise. */
const PROSE = ['notes', 'hints', 'warnings', 'nextStep'];

function newFolder(kind: string): string {
  const folder = join(PACKAGE_ROOT, 'test/compatibility', kind, VERSION);
  if (existsSync(folder)) throw new Error(`${folder} exists; delete it first, but only if ${VERSION} is not released`);
  mkdirSync(folder);
  return folder;
}

async function writeStore(folder: string) {
  const redis = await startRedis();
  expect(await redis.call('INFO', 'server')).toMatch(/redis_version:7\.0\./);
  const lab = await startFixtureLab(FEBRUARY_MS, redis.url);
  const { poolstat, keyFile } = lab;
  // The admin key's record names the host and the folder that wrote it.
  const keys = lab.store.apiKeys;
  const [adminId] = (await keys.all()).keys();
  await keys.update(adminId, (key) => ({ ...key, name: 'admin.key', file: undefined }));
  const { id, secret } = await poolstat.createKey({ roles: ['viewer'], signing: true });
  const own = await poolstat.createKey({ roles: ['own-jobs'], owner: 'bo' });

  await migrated(lab);
  await setUpSite(lab);
  await liveThroughFebruary(lab);
  await liveThroughLastHours(lab);
  await handleFindings(lab);
  await siteOn(lab, keyFile).settled();
  await lab.folded();
  await indexed(lab);
  await eventually(async () => {
    const names = (await lab.redis().keys('*')).map((key) => key.split('}:')[1]);
    expect(MUST_HOLD.filter((name) => !names.includes(name))).toEqual([]);
  });

  const expected = { testKey: { id, secret }, ownKey: `${own.id}:${own.secret}`, answers: await answersOf(poolstat) };
  const text = JSON.stringify(expected, (key, value) => (PROSE.includes(key) ? undefined : value));
  writeFileSync(join(folder, 'expected.json'), `${text}\n`);
  const backup = ['--address', lab.grpc, '--key-file', keyFile, 'backup', join(folder, 'store.backup')];
  expect(await runProgram('cli', backup)).toMatchObject({ code: 0 });
  await lab.aggregator.stop();
  await redis.call('SAVE');
  copyFileSync(join(redis.dir, 'dump.rdb'), join(folder, 'store.rdb'));
}

function writeSpool(folder: string) {
  let monotonicMs = 0;
  const spool = openSpool(join(folder, 'spool'), () => monotonicMs);
  spool.anchor(START_MS, 0);
  for (let minute = 0; minute < 30; minute++)
    spool.append(monotonicMs, (monotonicMs += MINUTE_MS), labReport(minute).sample, labReport(0).facts);
  spool.close();
}

(process.env.POOLSTAT_TEST_WRITE_FIXTURES ? describe : describe.skip)(`writing the fixtures of ${VERSION}`, () => {
  test('its store, backup, spool and API', async () => {
    const folder = newFolder('fixtures');
    await writeStore(folder);
    writeSpool(folder);
    const api = ['build', '--path', 'proto/poolstat', '--exclude-source-info', '--output', join(folder, 'api.binpb')];
    execFileSync(join(PACKAGE_ROOT, 'node_modules/.bin/buf'), api, { cwd: PACKAGE_ROOT });
  }, 300_000);

  test('its CA, and a certificate from it', async () => {
    const folder = newFolder('secrets');
    const validity = { fromMs: 0, untilMs: Date.UTC(2056, 0) };
    const pemOf = ({ privateKey, certificate }: Identity) => privateKey + certificate;
    const authority = await createAuthority(validity);
    writeFileSync(join(folder, 'ca.key'), pemOf(authority));
    writeFileSync(join(folder, 'ca.crt'), authority.certificate);
    const server = await issueServerCertificate(authority, ['localhost', '127.0.0.1'], validity);
    writeFileSync(join(folder, 'server.pem'), pemOf(server));
  });
});
