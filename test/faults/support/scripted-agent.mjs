// The agent's real spool and sender in a process of their own, fed with a seeded script in place of a host's counters.
// It takes one JSON request a line, and announces each report before spooling it, so that a kill loses no knowledge.
import { execFileSync } from 'node:child_process';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { Sender } from '../../../dist/agent/delivery/sender.js';
import { Spool } from '../../../dist/agent/delivery/spool.js';
import { connectionSettings } from '../../../dist/common/connection.js';
import { createLogger } from '../../../dist/common/log.js';
import { defaultSettings } from '../../../dist/common/settings.js';
import { HOUR_MS, MINUTE_MS } from '../../../dist/common/units.js';
import { HARDWARE } from '../../../dist/simulator/hardware.js';
import { planNode, planRun } from '../../../dist/simulator/plan.js';
import { mix, pick } from '../../../dist/simulator/random.js';
import { SimulatedNode } from '../../../dist/simulator/simulated-node.js';
import { WORKLOADS } from '../../../dist/simulator/workloads.js';

const nodes = new Map();
const say = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);

/** The same throughout a turn of the event loop, so that two clocks read together agree to the millisecond. */
let turnMs;
function trueNowMs() {
  if (turnMs === undefined) process.nextTick(() => (turnMs = undefined));
  return (turnMs ??= Date.now());
}

/** Long jobs, and for the first eight hours a short job and a device fault about every quarter of an hour. */
function scriptOf(node, seed, startMs) {
  const lanes = [
    { behaviour: 'training', devices: [0, 1, 2, 3] },
    { behaviour: 'notebook', devices: [4] },
  ];
  const plan = planNode(node, seed, HARDWARE[pick(seed, 0, ['h100', '910b'])], 'kubernetes', lanes);
  for (let turn = 0, atMs = startMs; atMs < startMs + 8 * HOUR_MS; turn++, atMs += 16 * MINUTE_MS) {
    const own = mix(plan.seed, turn);
    const span = (devices, delayMs) => ({ devices, startMs: atMs + delayMs, endMs: atMs + delayMs + 10 * MINUTE_MS });
    plan.scripted.push(planRun(plan, pick(own, 0, WORKLOADS.training), own, span([6, 7], own % (5 * MINUTE_MS))));
    const fault = { kind: 'thermal-slowdown', severity: 'warning', message: 'too hot', momentary: false };
    plan.troubles.push({ ...span([own % 8], mix(own, 1) % (5 * MINUTE_MS)), effect: 'slow', fault });
  }
  return new SimulatedNode(plan);
}

const requests = {
  async open({ node, seed, startMs, pool, folder, ports, maxBytes, answerTimeoutMs, boot, wallErrorMs }) {
    await requests.close({ node });
    const host = { bootMs: boot.atMs, wallErrorMs, failures: [], script: scriptOf(node, seed, startMs) };
    const clock = {
      bootId: boot.id,
      monotonicMs: () => trueNowMs() - host.bootMs,
      wallMs: () => trueNowMs() + host.wallErrorMs,
    };
    const log = createLogger({ logLevel: 'warn', logFormat: 'text' });
    host.spool = new Spool({ folder, pool, maxBytes, clock, log });
    host.sender = new Sender({
      aggregators: ports.map((port) => ({ host: '127.0.0.1', port })),
      connection: defaultSettings(connectionSettings),
      node,
      // The shortest, so that a name that a dead agent held is soon free.
      intervalMs: 1000,
      // So that each has a connection of its own, as real agents do.
      simulated: false,
      reports: host.spool,
      answerTimeoutMs,
      log,
      onFailure: ({ message }) => host.failures.push(message),
    });
    nodes.set(node, host);
    return host.spool.epochs();
  },

  async close({ node }) {
    await nodes.get(node)?.sender.stop();
    nodes.get(node)?.spool.close();
  },

  async sample({ node, spans, paceMs }) {
    const { spool, sender, script, bootMs } = nodes.get(node);
    for (const { fromMs, toMs, shiftMs = 0 } of spans) {
      const { sample, facts } = script.report(fromMs, toMs);
      const { id: epoch, pool, lastSequence } = spool.epochs().at(-1);
      const errorMs = spool.anchorMs - spool.clockOffsetMs(epoch) - bootMs;
      say({ sampled: { node, pool, epoch, sequence: lastSequence + 1, fromMs, toMs, errorMs } });
      spool.append(fromMs + shiftMs - bootMs, toMs + shiftMs - bootMs, sample, facts);
      if (!paceMs) continue;
      sender.wake();
      await sleep(paceMs);
    }
    sender.wake();
  },

  state({ node }) {
    const { spool, sender, failures } = nodes.get(node);
    const offsets = spool.epochs().map(({ id }) => [id, spool.clockOffsetMs(id)]);
    const { bytes, diskFailure, clockSkewMs } = spool;
    return { backlog: sender.backlogReports, bytes, diskFailure, clockSkewMs, failures, offsets };
  },

  setWallError({ node, wallErrorMs }) {
    nodes.get(node).wallErrorMs = wallErrorMs;
  },

  /** For mounts, which only this process's namespace has. */
  shell({ script }) {
    execFileSync('sh', ['-c', script], { stdio: ['ignore', 'ignore', 'pipe'] });
  },
};

createInterface({ input: process.stdin })
  .on('close', () => process.exit())
  .on('line', async (line) => {
    const { id, name, args } = JSON.parse(line);
    try {
      say({ id, result: await requests[name](args) });
    } catch (error) {
      say({ id, error: error.stack });
    }
  });
