import { afterEach, expect } from '@jest/globals';
import { readReceivers } from '../../aggregator/core/settings/receivers.js';
import { AlertServiceDefinition as Alerts } from '../../proto/generated/poolstat/v1/alerts.js';
import { FindingServiceDefinition as Findings } from '../../proto/generated/poolstat/v1/findings.js';
import { type Lab, report, startLab } from './lab.js';
import { eventually } from './wait.js';

export const LOST = {
  deviceId: 'g0',
  kind: 'device-lost',
  severity: 'critical',
  message: 'GPU 0 has fallen off the bus',
};

const running: Lab[] = [];
afterEach(() => Promise.all(running.splice(0).map((lab) => lab.aggregator.stop())));

/** A lab that runs until its test ends. `entries` are as in the settings file, but try again at once. */
export async function startAlertLab(nowMs: number, entries: object[], settings: Parameters<typeof startLab>[1] = {}) {
  const receivers = readReceivers(entries.map((entry) => ({ 'max-backoff': '20ms', ...entry })));
  const lab = await startLab(nowMs, { receivers, ...settings });
  running.push(lab);
  const states = async () => (await lab.client.call(Alerts, 'listReceivers', {})).receivers;
  return Object.assign(lab, {
    states,
    findings: async (kind: string) => (await lab.client.call(Findings, 'listFindings', { kind })).findings,
    test: (name: string) => lab.client.call(Alerts, 'testReceiver', { name }),
    untilState: (name: string, state: object) =>
      eventually(async () => expect((await states()).find((one) => one.name === name)).toMatchObject(state)),

    /** A second passes, and the node reports one GPU with these faults. Each of `jobs` has a process on it. */
    async reportFaults(node: string, faults: object[], jobs: object[] = []) {
      const allocations = jobs.map((job, at) => ({ id: `a${at}`, jobId: `j${at}`, runtime: 'docker', ...job }));
      const processes = allocations.map(({ id }, at) => ({ pid: 100 + at, allocationId: id }));
      const facts = { devices: [{ id: 'g0', vendor: 'nvidia', model: 'H100', index: 0 }], allocations };
      const sample = {
        faults,
        devices: [{ id: 'g0', health: 'ok', processes }],
        allocations: allocations.map(({ id }) => ({ id })),
      };
      lab.nowMs += 1000;
      await lab.send(node, [report(lab.nowMs - 1000, lab.nowMs, { facts, sample })], { intervalMs: 60_000 });
    },
  });
}
