import { copyFileSync, cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { Sender } from '../../agent/delivery/sender.js';
import { connectionSettings } from '../../common/connection.js';
import { silentLogger } from '../../common/log.js';
import { PACKAGE_ROOT } from '../../common/package-info.js';
import { defaultSettings } from '../../common/settings.js';
import { MINUTE_MS } from '../../common/units.js';
import { LedgerServiceDefinition } from '../../proto/generated/poolstat/v1/ledger.js';
import { LinkServiceDefinition } from '../../proto/generated/poolstat/v1/links.js';
import { NodeServiceDefinition } from '../../proto/generated/poolstat/v1/nodes.js';
import { temporaryDir } from '../support/cleanup.js';
import { startLab } from '../support/lab.js';
import { runProgram } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { eventually } from '../support/wait.js';
import { answersOf, clippedAllocations } from './questions.js';
import { type FixtureLab, NOW_MS, openSpool, START_MS, startFixtureLab } from './release.js';

const FIXTURES = join(PACKAGE_ROOT, 'test/compatibility/fixtures');

const isFirst = (release: string) => release === '0.1.0';

/** Only a later release can say this of the first one's time. */
const AGE_NOTE = 'not known how many device-hours went unmeasured';
const withoutAgeNote = (answers: unknown) =>
  JSON.parse(JSON.stringify(answers), (key, value) =>
    key === 'notes' ? value.filter((note) => !note.includes(AGE_NOTE)) : value,
  );

/** The totals of the pool "lab" in stories.ts, which every release has. */
async function expectLabTotals({ poolstat }: FixtureLab, release: string) {
  const pool = 'lab';
  const { total, notes } = await poolstat.getUsage({ pool });
  expect(total).toMatchObject({ coreHours: 4, deviceHours: { held: 2 }, energyKwh: 0.4, cost: 4 });
  const capacity = await poolstat.getCapacity({ pool });
  expect(capacity.total.deviceHours.held).toBeCloseTo(2, 9);
  const clipped = await clippedAllocations(poolstat, { pool });
  expect(clipped.reduce((sum, { totals }) => sum + totals.coreHours, 0)).toBeCloseTo(4, 9);

  // The first release kept neither capacity nor an allocation's days.
  expect(capacity.total.heldOnlyDeviceHours > 0).toBe(isFirst(release));
  expect(capacity.notes.some((note) => note.includes('only held hours are known'))).toBe(isFirst(release));
  expect(notes.some((note) => note.includes(AGE_NOTE))).toBe(isFirst(release));
  expect(clipped.map(({ prorated }) => prorated)).toEqual(clipped.map(() => isFirst(release)));
}

/** Those of the pool "train". An hour of a job there costs 3.00 for its card and 0.20 for its cores. */
async function expectTrainTotals({ poolstat, slack, aggregator }: FixtureLab, ownKey: string) {
  const { total } = await poolstat.getUsage({ pool: 'train' });
  expect(total).toMatchObject({ deviceHours: { held: 3 + 1 + 0.5 }, estimatedDeviceHours: 0.5, amount: '14.40' });
  const statementOf = async (month: string) => (await poolstat.getStatement({ month })).statement;
  // Two hours, less a credit of 1.00.
  expect(await statementOf('2026-02')).toMatchObject({ number: 'PS-2026-02', total: '5.40' });
  // 1.5 hours, the late hour of February and 4.00 for the pool "lab", less a credit of 0.25.
  expect(await statementOf('2026-03')).toMatchObject({ total: '11.75' });
  const { jobs } = await poolstat.listJobs({ pool: 'train', sinceMs: 0, outcome: 'out-of-memory' });
  expect(jobs).toMatchObject([{ id: 'pretrain', totals: { deviceHours: { held: 3 } } }]);
  expect(await aggregator.context.auth.authenticate(ownKey)).toMatchObject({ roles: ['own-jobs'], owner: 'bo' });
  expect(slack.taken).toEqual([]);
}

describe.each(readdirSync(FIXTURES))('what release %s wrote', (release) => {
  const fixture = (name: string) => join(FIXTURES, release, name);
  const { testKey, ownKey, answers } = JSON.parse(readFileSync(fixture('expected.json'), 'utf8'));

  async function expectWhole(lab: FixtureLab) {
    await eventually(async () =>
      expect(withoutAgeNote(await answersOf(lab.poolstat, Object.keys(answers)))).toMatchObject(answers),
    );
    const { auth } = lab.aggregator.context;
    expect((await auth.authenticate(`${testKey.id}:${testKey.secret}`)).roles).toEqual(['viewer']);
    expect((await auth.signingKey(testKey.id)).secret).toBe(testKey.secret);

    // Its compaction carries on from the stored state, and changes no total.
    await lab.compacted();
    await expectLabTotals(lab, release);
    if (!isFirst(release)) await expectTrainTotals(lab, ownKey);
  }

  test('its store opens whole', async () => {
    const dir = temporaryDir();
    copyFileSync(fixture('store.rdb'), join(dir, 'dump.rdb'));
    await expectWhole(await startFixtureLab(NOW_MS, (await startRedis(['--dir', dir])).url));
  });

  test('its backup restores whole', async () => {
    const lab = await startFixtureLab(NOW_MS);
    const restore = await runProgram('cli', [
      '--address',
      lab.grpc,
      '--key-file',
      lab.keyFile,
      'restore',
      fixture('store.backup'),
    ]);
    expect(restore).toMatchObject({ code: 0 });
    await expectWhole(lab);
  });

  test('its spool is delivered whole', async () => {
    const folder = join(temporaryDir(), 'spool');
    cpSync(fixture('spool'), folder, { recursive: true });
    const lab = await startLab(NOW_MS);
    const sender = new Sender({
      aggregators: [lab.aggregator.grpcAddress],
      connection: defaultSettings(connectionSettings),
      reports: openSpool(folder, () => NOW_MS - START_MS),
      ...{ node: 'n1', intervalMs: MINUTE_MS, simulated: false, answerTimeoutMs: 60_000, log: silentLogger },
    });
    await sender.drained().finally(() => sender.stop());
    expect(await lab.client.call(NodeServiceDefinition, 'getNode', { node: 'n1' })).toMatchObject({
      node: { pool: 'lab', lastReportMs: START_MS + 30 * MINUTE_MS },
      delivery: { accepted: 30, refused: 0, dropped: 0 },
    });
    const { rows } = await lab.client.call(LedgerServiceDefinition, 'getUsage', {});
    expect(rows).toMatchObject([{ key: 'ada', coreHours: 1, deviceHours: { held: 0.5 } }]);
    const { links } = await lab.client.call(LinkServiceDefinition, 'listLinks', {});
    expect(links).toHaveLength(isFirst(release) ? 0 : 1);
  });
});
