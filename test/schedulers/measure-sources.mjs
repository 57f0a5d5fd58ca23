// Measures the host and allocation sources on real v1 cgroups, each with one process and Docker's files.
// An idle cgroup is cheaper to read, so each process wakes between samples unless "idle" is given.
// Usage: test/support/box node test/schedulers/measure-sources.mjs ALLOCATIONS [CHURN_A_MINUTE] [idle]
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readdirSync, rmdirSync, writeFileSync } from 'node:fs';
import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { allocationSettings, createAllocationSource } from '../../dist/agent/allocations/index.js';
import { createHostSource } from '../../dist/agent/host/index.js';
import { tuneV8BeforeLoading, tuneV8ForSampling } from '../../dist/agent/v8-flags.js';
import { silentLogger } from '../../dist/common/log.js';
import { defaultSettings } from '../../dist/common/settings.js';

if (!process.env.POOLSTAT_TEST_BOX) throw new Error('run this in test/support/box');
tuneV8BeforeLoading();
tuneV8ForSampling();
const [count, churn = 0] = process.argv.slice(2, 4).map(Number);
const isIdle = process.argv[4] === 'idle';
const [WARM_UP, samples, intervalMs] = [30, 60, 250];
const foldersOf = (id) => ['cpu', 'cpuacct', 'cpuset', 'memory'].map((name) => `/sys/fs/cgroup/${name}/docker/${id}`);
const running = [];

function begin() {
  const id = randomBytes(32).toString('hex');
  const child = spawn('sh', ['-c', 'while read line; do :; done'], { stdio: ['pipe', 'ignore', 'ignore'] });
  mkdirSync(`/var/lib/docker/containers/${id}`, { recursive: true });
  writeFileSync(
    `/var/lib/docker/containers/${id}/config.v2.json`,
    JSON.stringify({ Name: `/c${child.pid}`, Config: {} }),
  );
  writeFileSync(`/var/lib/docker/containers/${id}/hostconfig.json`, '{}');
  for (const folder of foldersOf(id)) {
    mkdirSync(folder, { recursive: true });
    if (!folder.includes('cpuset')) writeFileSync(`${folder}/cgroup.procs`, String(child.pid));
  }
  running.push({ id, child });
}

async function end() {
  const { id, child } = running.shift();
  child.kill();
  await once(child, 'exit');
  for (const folder of foldersOf(id)) rmdirSync(folder);
}

const descriptors = () => readdirSync('/proc/self/fd').length - running.length;
const cpuMs = () => (process.cpuUsage().user + process.cpuUsage().system) / 1000;
const context = { nodeName: 'node1', intervalMs, procRoot: '/proc', sysRoot: '/sys', log: silentLogger };
while (running.length < count) begin();
const sources = [createAllocationSource(context, defaultSettings(allocationSettings)), createHostSource(context)];
for (const source of sources) await source.start();

const [wall, held] = [[], []];
let [cpu, owed] = [0, 0];
for (let sample = -WARM_UP; sample < samples; sample++) {
  // A sample stands for 10 s of churn, whatever the interval.
  for (owed += churn / 6; owed >= 1; owed--) await end().then(begin);
  if (!isIdle) for (const { child } of running) child.stdin.write('\n');
  await sleep(intervalMs / 2);
  const [startCpuMs, startMs] = [cpuMs(), performance.now()];
  const { facts } = await sources[0].read([]);
  await sources[1].read();
  const tookMs = performance.now() - startMs;
  if (facts.length !== count) throw new Error(`saw ${facts.length} of ${count} allocations`);
  await sleep(intervalMs / 2);
  if (sample < 0) continue;
  cpu += cpuMs() - startCpuMs;
  wall.push(tookMs);
  held.push(descriptors());
}
wall.sort((a, b) => a - b);
const round = (amount) => Number(amount.toFixed(1));
console.log({
  count,
  churn,
  isIdle,
  cpuMsASample: round(cpu / samples),
  medianWallMs: round(wall[samples >> 1]),
  longestWallMs: round(wall.at(-1)),
  descriptors: { first: held[0], last: held.at(-1) },
  rssMib: round(process.memoryUsage.rss() / 2 ** 20),
});
process.exit();
