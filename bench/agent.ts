import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { PACKAGE_ROOT } from '../common/package-info.js';
import { NodeServiceDefinition } from '../proto/generated/poolstat/v1/nodes.js';
import { nvidiaSmiProgram, peerProgram } from './peers.js';
import {
  childrenOf,
  cpuMs,
  entryPoint,
  fetchText,
  freePort,
  memoryMib,
  Scope,
  totalCpuMs,
  until,
} from './processes.js';
import type { Result } from './results.js';
import { Stack } from './stack.js';

export const NVIDIA_SMI_BUILD = join(PACKAGE_ROOT, 'test/tools/nvidia-smi-535/build');
const ALLOCATIONS = 50;
/** Long enough for the compiler to have finished with the sampling code. */
const WARM_UP_SECONDS = 180;
const SAMPLES = 60;

/** Real cgroups, as Docker lays them out, each with a process that wakes twice a second: the agent
 * does less for a cgroup in which nothing has happened. It must run in the box. */
function startContainers(scope: Scope): void {
  for (let at = 0; at < ALLOCATIONS; at++) {
    const { pid } = scope.start('input', ['--pid=1', '--sleep-interval=0.5', '--follow', '/dev/null']);
    const id = at.toString(16).padStart(64, 'a0');
    const records = `/var/lib/docker/containers/${id}`;
    mkdirSync(records, { recursive: true });
    writeFileSync(
      join(records, 'config.v2.json'),
      JSON.stringify({ ID: id, Name: `/job-${at}`, Config: { Labels: { owner: 'team' } } }),
    );
    writeFileSync(join(records, 'hostconfig.json'), '{}');
    for (const controller of ['cpu', 'cpuacct', 'memory']) {
      if (!existsSync(`/sys/fs/cgroup/${controller}`)) continue;
      const folder = `/sys/fs/cgroup/${controller}/docker/${id}`;
      mkdirSync(folder, { recursive: true });
      writeFileSync(join(folder, 'cgroup.procs'), `${pid}`);
    }
  }
}

export function startAgent(
  scope: Scope,
  stack: Stack,
  node: string,
  args: string[],
  env: NodeJS.ProcessEnv = {},
): number {
  const basics = [
    '--aggregator',
    stack.grpc,
    '--key-file',
    stack.keyFile,
    '--data-dir',
    scope.folder(),
    '--node-name',
    node,
  ];
  const options = { env: { ...process.env, ...env } };
  return scope.start(
    process.execPath,
    [entryPoint('agent'), ...basics, '--interval', '1s', '--kernel-log', 'off', ...args],
    options,
  ).pid;
}

/** Two agents, one with eight GPUs, and node_exporter, side by side and each sampled once a second. */
export function agentCost(): Promise<Result[]> {
  return Scope.run(async (scope) => {
    startContainers(scope);
    const stack = await Stack.start(scope);
    const plain = startAgent(scope, stack, 'plain', ['--nvidia-smi', 'off']);
    const withGpus = startAgent(scope, stack, 'gpus', ['--nvidia-smi', nvidiaSmiProgram(NVIDIA_SMI_BUILD)], {
      GPUS: '8',
    });
    const url = `http://127.0.0.1:${await freePort()}/metrics`;
    // Upstream's default collectors: Debian's build adds the systemd one.
    const exporter = scope.start(peerProgram('prometheus-node-exporter'), [
      `--web.listen-address=${new URL(url).host}`,
      '--no-collector.systemd',
    ]).pid;
    await until('node_exporter', () => fetchText(url));

    const client = stack.client();
    const scrapeFor = async (seconds: number): Promise<void> => {
      for (let second = 0; second < seconds; second++) await Promise.all([fetchText(url), sleep(1000)]);
    };
    const read = async (): Promise<number[]> => {
      const accepted = async (node: string, devices: number): Promise<number> => {
        const answer = await client.call(NodeServiceDefinition, 'getNode', { node });
        if (answer.allocations.length !== ALLOCATIONS || answer.devices.length !== devices)
          throw new Error(`${node} does not see the whole host`);
        return answer.delivery!.accepted;
      };
      const tools = childrenOf(withGpus).reduce((sum, pid) => sum + totalCpuMs(pid), cpuMs(withGpus).children);
      return [
        totalCpuMs(plain),
        cpuMs(withGpus).own,
        tools,
        totalCpuMs(exporter),
        await accepted('plain', 0),
        await accepted('gpus', 8),
      ];
    };
    await scrapeFor(WARM_UP_SECONDS);
    const before = await read();
    await scrapeFor(SAMPLES);
    const spent = (await read()).map((value, at) => value - before[at]!);
    const [plainMs, gpuMs, toolsMs, exporterMs, plainReports, gpuReports] = spent as [
      number,
      number,
      number,
      number,
      number,
      number,
    ];

    const peer = (value: number): Result['peer'] => ({ name: 'node_exporter', value });
    return [
      {
        measure: 'agent CPU a sample, 50 active allocations',
        ours: plainMs / plainReports,
        unit: 'ms',
        peer: peer(exporterMs / SAMPLES),
        target: 0.5,
      },
      { measure: '  RSS', ours: memoryMib(plain), unit: 'MiB', target: 65 },
      { measure: '  RSS', ours: memoryMib(plain), unit: 'MiB', peer: peer(memoryMib(exporter)) },
      { measure: '  child processes', ours: childrenOf(plain).length, unit: '' },
      { measure: 'the same with 8 GPUs: agent CPU a sample', ours: gpuMs / gpuReports, unit: 'ms' },
      { measure: '  RSS', ours: memoryMib(withGpus), unit: 'MiB', target: 65 },
      { measure: '  child processes', ours: childrenOf(withGpus).length, unit: '' },
      { measure: '  nvidia-smi CPU a sample (stand-in driver)', ours: toolsMs / gpuReports, unit: 'ms' },
      {
        measure: '  nvidia-smi RSS',
        ours: childrenOf(withGpus).reduce((sum, pid) => sum + memoryMib(pid), 0),
        unit: 'MiB',
      },
    ];
  });
}
