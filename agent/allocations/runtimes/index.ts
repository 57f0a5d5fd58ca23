import { docker } from './docker.js';
import { kubernetes } from './kubernetes/index.js';
import { nomad } from './nomad.js';
import { podman } from './podman.js';
import type { Runtime } from './runtime.js';
import { slurm } from './slurm/index.js';
import { systemd } from './systemd.js';

/** The first that knows a cgroup's folder gets it. */
export const RUNTIMES: readonly Runtime[] = [kubernetes, nomad, slurm, podman, docker, systemd];
