import { existsSync } from 'node:fs';
import { getJson } from '../../../common/clients/http-json.js';
import { errnoOf, messageOf } from '../../../common/errors.js';
import { MIB, SECOND_MS } from '../../../common/units.js';
import { parseRanges } from '../../host/kernel-files.js';
import { uidOfPath } from '../accounts.js';
import type { DeviceClaim } from '../device-claims.js';
import { describeEachOnce, type Outcome } from './describe-each.js';
import type { Connection, Description, Found, RuntimeHost } from './runtime.js';

/** What we use of Docker's description of a container, which Podman gives too. */
export interface Inspection {
  Name?: string;
  State?: { StartedAt?: string };
  Config?: { Image?: string; Labels?: Record<string, string> | null; Env?: string[] | null };
  HostConfig?: {
    Runtime?: string;
    Devices?: { PathOnHost?: string }[] | null;
    DeviceRequests?:
      { Driver?: string; Count?: number; DeviceIDs?: string[] | null; Capabilities?: string[][] | null }[] | null;
  };
}

/** Where an engine keeps what it knows. A rootless container has its user's `uid` and `home`. */
export interface Engine {
  prefers: 'files' | 'socket';
  remedy: string;
  socketOf(host: RuntimeHost, uid: number | undefined): string;
  readFiles(host: RuntimeHost, id: string, home: string | undefined): Promise<Inspection | undefined>;
}

const SOCKET_DEADLINE_MS = 5 * SECOND_MS;
const MAX_REQUESTED_DEVICES = 64;

/** Images that are given every device only to watch or serve it. One that does real work there is billed all the same. */
const DAEMON_IMAGE =
  /(^|\/)(dcgm|dcgm-exporter|nvidia_gpu_exporter|npu-exporter|netdata|telegraf|nvidia\/mps)([:@][^/]*)?$/;

/** An entry of --gpus or NVIDIA_VISIBLE_DEVICES, or a CDI name: an index, a UUID or "all". */
function nvidiaClaim(entry: string): DeviceClaim {
  const id = entry.trim().replace(/^nvidia\.com\/gpu=/, '');
  return { id: /^(all|\d+(:\d+)?)$/.test(id) ? `nvidia:${id}` : id };
}

function claimsOf({ Config, HostConfig = {} }: Inspection): DeviceClaim[] {
  const variable = (name: string): string =>
    Config?.Env?.findLast((entry) => entry.startsWith(`${name}=`))?.slice(name.length + 1) ?? '';
  const claims: DeviceClaim[] = [];
  for (const { PathOnHost = '' } of HostConfig.Devices ?? []) {
    if (/^\/dev\/(nvidia|v?davinci)\d+$/.test(PathOnHost)) claims.push({ id: PathOnHost });
  }
  for (const { Driver, Count = 0, DeviceIDs, Capabilities } of HostConfig.DeviceRequests ?? []) {
    if (Driver !== 'nvidia' && Driver !== 'cdi' && !Capabilities?.flat().includes('gpu')) continue;
    const firstFew = Array.from({ length: Math.min(Count, MAX_REQUESTED_DEVICES) }, (_, index) => String(index));
    claims.push(...(Count < 0 ? ['all'] : DeviceIDs?.length ? DeviceIDs : firstFew).map(nvidiaClaim));
  }
  // Every CUDA image sets NVIDIA's variable to "all", and it means nothing but under that vendor's runtime.
  if (claims.length === 0 && HostConfig.Runtime?.includes('nvidia')) {
    claims.push(...variable('NVIDIA_VISIBLE_DEVICES').split(',').map(nvidiaClaim));
  }
  if (HostConfig.Runtime?.includes('ascend')) {
    const ids = parseRanges(variable('ASCEND_VISIBLE_DEVICES').replace(/(Ascend\w+|npu)-/g, ''));
    claims.push(
      ...ids.slice(0, MAX_REQUESTED_DEVICES).map((id) => ({ id: `/dev/${id < 100 ? '' : 'v'}davinci${id}` })),
    );
  }
  return claims;
}

/** `user` is a rootless container's. Its labels are that user's own words, so they cannot make it Nomad's. */
export function describeContainer(inspection: Inspection, user: string | undefined): Description {
  const name = inspection.Name?.replace(/^\//, '');
  const labels = inspection.Config?.Labels ?? {};
  const id = labels['com.hashicorp.nomad.alloc_id'];
  if (user === undefined && id !== undefined && /^[0-9a-f-]{36}$/.test(id)) {
    const task = labels['com.hashicorp.nomad.task_name'] ?? name?.replace(new RegExp(`[-_]${id}$`), '');
    return { partOf: { runtime: 'nomad', id, task: task || 'container' } };
  }
  const project = labels['com.docker.compose.project'] ?? labels['com.docker.stack.namespace'];
  const job = labels['com.docker.compose.service'] ?? labels['com.docker.swarm.service.name'] ?? name;
  const startedMs = Date.parse(inspection.State?.StartedAt ?? '');
  return {
    name,
    namespace: project,
    jobId: job,
    jobName: job,
    user,
    labels,
    devices: claimsOf(inspection),
    infrastructure: (user === undefined && DAEMON_IMAGE.test(inspection.Config?.Image ?? '')) || undefined,
    startedMs: startedMs > 0 ? startedMs : undefined,
  };
}

export function connectEngine(host: RuntimeHost, engine: Engine): Connection {
  /** Sockets that gave no answer in this refresh, so that each container does not wait in turn. */
  const silent = new Map<string, unknown>();

  async function askSocket(id: string, uid: number | undefined): Promise<Inspection | undefined> {
    const socket = engine.socketOf(host, uid);
    if (!existsSync(socket)) return undefined;
    if (silent.has(socket)) throw silent.get(socket);
    const options = { signal: host.signal, timeoutMs: SOCKET_DEADLINE_MS, maxBytes: 4 * MIB };
    try {
      return (await getJson<Inspection>({ url: `unix://${socket}` }, `/containers/${id}/json`, options)).body;
    } catch (error) {
      if (errnoOf(error) === 'not-found') return undefined;
      silent.set(socket, error);
      throw error;
    }
  }

  async function describe({ id, cgroups }: Found, sofar: (description: Description) => void): Promise<Outcome> {
    const uid = uidOfPath(cgroups[0]!.folder.path);
    const account = uid === undefined ? undefined : await host.findAccount(uid);
    const ways = [
      async () => (account && !account.home ? undefined : engine.readFiles(host, id, account?.home)),
      () => askSocket(id, uid),
    ];
    const unnamed = { user: account?.name };
    if (account) sofar(unnamed);
    let failure: string | undefined;
    for (const way of engine.prefers === 'files' ? ways : ways.reverse()) {
      try {
        const inspection = await way();
        if (!inspection) continue;
        const description = describeContainer(inspection, account?.name);
        if (inspection.Config) return { description };
        const message = failure ?? "its socket is not there, so containers' labels are unknown";
        const trouble = { message, remedy: engine.remedy, advisory: failure === undefined };
        return { description, trouble, retry: failure !== undefined };
      } catch (error) {
        failure = messageOf(error);
      }
    }
    const message = failure ?? "neither its files nor its socket know a container, so that container's name is unknown";
    return { description: unnamed, trouble: { message, remedy: engine.remedy, advisory: !failure }, retry: true };
  }

  const containers = describeEachOnce(describe);
  return {
    ...containers,
    refresh(found, isPeriodic) {
      silent.clear();
      return containers.refresh(found, isPeriodic);
    },
  };
}
