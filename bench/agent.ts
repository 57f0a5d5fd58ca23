import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { PACKAGE_ROOT } from '../common/package-info.js';
import { nvidiaSmiProgram } from './peers.js';
import { entryPoint, percentile, type Scope } from './processes.js';
import { type Result, say } from './results.js';
import type { Stack } from './stack.js';

export const NVIDIA_SMI_BUILD = join(PACKAGE_ROOT, 'test/tools/nvidia-smi-535/build');
export const ALLOCATIONS = 50;
export const CHURN_EACH_MINUTE = 100;
/** When each measured span begins. The second shows whether the cost or the memory drifts. */
export const FROM_MINUTES = [3, 15];
const RUNS = 3;

/** A process's CPU for a sample, and its resident memory at the end. */
export interface Cost {
  cpuMs: number;
  rssMib: number;
  childrenCpuMs: number;
  childrenRssMib: number;
}

/** Of one host, over one span. */
export interface Costs {
  agent: Cost;
  exporter: Cost;
  /** On a steady host: a second agent, with eight GPUs. */
  gpus?: Cost;
}

export function startAgent(
  scope: Scope,
  stack: Stack,
  node: string,
  args: string[],
  env: NodeJS.ProcessEnv = {},
): number {
  const connection = ['--aggregator', stack.grpc, '--key-file', stack.keyFile];
  const identity = ['--data-dir', scope.folder(), '--node-name', node];
  const options = { env: { ...process.env, ...env } };
  return scope.start(process.execPath, [entryPoint('agent'), ...connection, ...identity, ...args], options).pid;
}

type HostKind = 'steady' | 'churning';

/** Gives the costs from each of `FROM_MINUTES`. */
async function runHost(kind: HostKind): Promise<Costs[]> {
  const script = fileURLToPath(new URL('agent-host.js', import.meta.url));
  const command = ['timeout', '30m', process.execPath, script, kind];
  const { stdout } = await promisify(execFile)(join(PACKAGE_ROOT, 'test/support/box'), command);
  return JSON.parse(stdout.trim().split('\n').at(-1)!) as Costs[];
}

function resultsOf(minute: number, steady: Costs[], churning: Costs[]): Result[] {
  type Figure = (costs: Costs) => number;
  const ours = (hosts: Costs[], figure: Figure): Pick<Result, 'ours' | 'spread'> => {
    const values = hosts.map(figure);
    return { ours: percentile(values, 0.5), spread: [Math.min(...values), Math.max(...values)] };
  };
  const peer = (name: string, figure: Figure): Result['peer'] => {
    const { ours: value, spread } = ours(steady, figure);
    return { name, value, spread };
  };
  const agentMs: Figure = ({ agent }) => agent.cpuMs + agent.childrenCpuMs;
  const agentMib: Figure = ({ agent }) => agent.rssMib;
  return [
    {
      measure: `after ${minute} min: agent CPU a sample, ${ALLOCATIONS} allocations`,
      ...ours(steady, agentMs),
      unit: 'ms',
      peer: peer('node_exporter', ({ exporter }) => exporter.cpuMs),
      target: 0.9,
    },
    { measure: '  RSS', ...ours(steady, agentMib), unit: 'MiB', target: 70 },
    { measure: "  node_exporter's RSS", ...ours(steady, ({ exporter }) => exporter.rssMib), unit: 'MiB' },
    {
      measure: `  with ${CHURN_EACH_MINUTE} starting and ending each minute`,
      ...ours(churning, agentMs),
      unit: 'ms',
      peer: peer('steady', agentMs),
      target: 2,
    },
    { measure: '    RSS', ...ours(churning, agentMib), unit: 'MiB', target: 70 },
    { measure: '  steady, with 8 GPUs', ...ours(steady, ({ gpus }) => gpus!.cpuMs), unit: 'ms' },
    { measure: '    RSS', ...ours(steady, ({ gpus }) => gpus!.rssMib), unit: 'MiB', target: 70 },
    { measure: '    nvidia-smi (stand-in driver)', ...ours(steady, ({ gpus }) => gpus!.childrenCpuMs), unit: 'ms' },
    { measure: '    its RSS', ...ours(steady, ({ gpus }) => gpus!.childrenRssMib), unit: 'MiB' },
  ];
}

/** Three steady hosts and three whose containers come and go, all at once. Each has an agent and node_exporter. */
export async function agentCost(): Promise<Result[]> {
  if (process.getuid?.() !== 0) {
    say('skipping agent: it needs root, for cgroups of its own');
    return [];
  }
  // The boxes have no network to fetch it with.
  nvidiaSmiProgram(NVIDIA_SMI_BUILD);
  const runs = (kind: HostKind): Promise<Costs[][]> => Promise.all(Array.from({ length: RUNS }, () => runHost(kind)));
  const [steady, churning] = await Promise.all([runs('steady'), runs('churning')]);
  return FROM_MINUTES.flatMap((minute, at) => {
    const inSpan = (hosts: Costs[][]): Costs[] => hosts.map((spans) => spans[at]!);
    return resultsOf(minute, inSpan(steady), inSpan(churning));
  });
}
