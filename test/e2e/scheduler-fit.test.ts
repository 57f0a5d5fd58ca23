import { expect, test } from '@jest/globals';
import { SchedulerServiceDefinition as Service } from '../../proto/generated/poolstat/v1/schedulers.js';
import { report, startLab } from '../support/lab.js';

const NOW = Date.UTC(2030, 0, 1, 12);

test('a divided card is no room for a whole one, and slices are not judged as cards', async () => {
  const lab = await startLab(NOW);
  const card = (id: string, slices = []) => ({ id, vendor: 'nvidia', model: 'H100', slices });
  const devices = [card('whole'), card('divided', [{ id: 'MIG-a', fraction: 1 / 7 }])];
  const sample = { devices: devices.map(({ id }) => ({ id, health: 'ok' })) };
  await lab.send('n1', [report(NOW - 10_000, NOW, { facts: { devices }, sample })], { pool: 'gpus' });

  const asks = { one: { devicesEach: 1 }, two: { devicesEach: 2 }, slices: { needsSlices: true } };
  const waitingJobs = Object.entries(asks).map(([id, ask]) => ({ id, name: id, asks: [{ parts: 1, ...ask }] }));
  const records = [{ scheduler: 'mine', timeMs: NOW, intervalMs: 60_000, waitingJobs }];
  await lab.client.call(Service, 'pushSchedulerRecords', { pool: 'gpus', records });

  const { jobs } = await lab.client.call(Service, 'listWaitingJobs', { pool: 'gpus' });
  expect(Object.fromEntries(jobs.map(({ job, fit, devices }) => [job.id, [fit, devices]]))).toEqual({
    one: ['room', 1],
    two: ['too-few', 2],
    slices: ['unknown', 0],
  });
});
