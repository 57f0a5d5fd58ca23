// Connects a whole fleet at one instant, each node with a backlog, and keeps it reporting. It prints how it is doing.
import { setInterval } from 'node:timers';
import { GeneratedLog } from '../../../dist/agent/delivery/generated-log.js';
import { Sender } from '../../../dist/agent/delivery/sender.js';
import { connectionSettings } from '../../../dist/common/connection.js';
import { silentLogger } from '../../../dist/common/log.js';
import { defaultSettings } from '../../../dist/common/settings.js';
import { steadyFleet } from '../../../dist/simulator/fleets.js';
import { SimulatedNode } from '../../../dist/simulator/simulated-node.js';

const INTERVAL_MS = 10_000;
const [port, count, backlog, seed] = process.argv.slice(2).map(Number);
const startMs = Date.now() - backlog * INTERVAL_MS;
let failures = 0;

const members = steadyFleet('crowd', count, seed).map((plan) => {
  const node = new SimulatedNode(plan);
  const reportAt = (sequence) => node.report(startMs + (sequence - 1) * INTERVAL_MS, startMs + sequence * INTERVAL_MS);
  const reports = new GeneratedLog('crowd', reportAt, backlog);
  const sender = new Sender({
    aggregators: [{ host: '127.0.0.1', port }],
    connection: defaultSettings(connectionSettings),
    node: plan.name,
    intervalMs: INTERVAL_MS,
    // So that each has a connection of its own, as real agents do.
    simulated: false,
    reports,
    answerTimeoutMs: 30_000,
    log: silentLogger,
    onFailure: () => failures++,
  });
  return { reports, sender };
});

setInterval(() => {
  let [behind, acknowledged] = [0, 0];
  for (const { reports, sender } of members) {
    const due = Math.floor((Date.now() - startMs) / INTERVAL_MS);
    if (due > reports.lastSequence) {
      reports.lastSequence = due;
      sender.wake();
    }
    const stored = reports.lastSequence - sender.backlogReports;
    acknowledged += stored;
    if (stored < backlog) behind++;
  }
  console.log(JSON.stringify({ behind, acknowledged, failures }));
}, 250);
