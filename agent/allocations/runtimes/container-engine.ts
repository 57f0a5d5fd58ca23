import { existsSync } from 'node:fs';
import { getJson, streamLines } from '../../../common/clients/http-json.js';
import { errnoOf, messageOf } from '../../../common/errors.js';
import type { Ending } from '../../../common/formats/outcomes.js';
import { MIB, SECOND_MS } from '../../../common/units.js';
import { uidOfPath } from '../unix-users.js';
import { grantOf, type Inspection, withWholeUuid } from './container-devices.js';
import { containerEnding, endingInEvents, type EngineEvent } from './container-endings.js';
import { describeEachOnce, type Outcome } from './describe-each.js';
import { readToolkit, type Toolkit, USUAL_TOOLKIT } from './nvidia-toolkit.js';
import type { Answers, Connection, Description, Found, Run, RuntimeHost } from './runtime.js';

/** Where an engine keeps what it knows. A rootless container has its user's `uid` and `home`. */
export interface Engine {
  prefers: 'files' | 'socket';
  /** How to get past events alone. Given an `until` that has passed, Podman may stop before it has read its log. */
  endsEventsBy: 'until' | 'stream';
  remedy: string;
  socketOf(host: RuntimeHost, uid: number | undefined): string;
  readFiles(host: RuntimeHost, question: FilesQuestion): Promise<Inspection | undefined>;
}

/** One round of questions, about any number of containers. */
interface Round {
  /** For what all containers share. It is looked up at the first call with its key. */
  once: <Shared>(key: string, lookUp: () => Promise<Shared>) => Promise<Shared>;
  /** Only each container's `State` is wanted. */
  isStateOnly: boolean;
}

interface FilesQuestion extends Round {
  id: string;
  home: string | undefined;
}

function newRound(isStateOnly: boolean): Round {
  const shared = new Map<string, Promise<unknown>>();
  return {
    isStateOnly,
    once<Shared>(key: string, lookUp: () => Promise<Shared>) {
      if (!shared.has(key)) shared.set(key, lookUp());
      return shared.get(key) as Promise<Shared>;
    },
  };
}

const SOCKET_DEADLINE_MS = 5 * SECOND_MS;

/** Images that are given every device only to watch or serve it. One that does real work there is billed all the same. */
const DAEMON_IMAGE =
  /(^|\/)(dcgm|dcgm-exporter|nvidia_gpu_exporter|npu-exporter|netdata|telegraf|nvidia\/mps)([:@][^/]*)?$/;

/** `user` is a rootless container's. Its labels are that user's own words, so they cannot make it Nomad's. */
export function describeContainer(
  inspection: Inspection,
  user: string | undefined,
  toolkit: Toolkit = USUAL_TOOLKIT,
): Description {
  const name = inspection.Name?.replace(/^\//, '');
  const labels = inspection.Config?.Labels ?? {};
  const id = labels['com.hashicorp.nomad.alloc_id'];
  if (user === undefined && id !== undefined && /^[0-9a-f-]{36}$/.test(id)) {
    const task = labels['com.hashicorp.nomad.task_name'] ?? name?.replace(new RegExp(`[-_]${id}$`), '');
    return { partOf: { runtime: 'nomad', id, task: task || 'container' } };
  }
  const project = labels['com.docker.compose.project'] ?? labels['com.docker.stack.namespace'];
  const job = labels['com.docker.compose.service'] ?? labels['com.docker.swarm.service.name'] ?? name;
  const { devices, isSwarms } = grantOf(inspection, toolkit);
  const startedMs = Date.parse(inspection.State?.StartedAt ?? '');
  return {
    name,
    namespace: project,
    jobId: job,
    jobName: job,
    user,
    labels,
    devices,
    devicesAreGranted: isSwarms && user === undefined,
    infrastructure: (user === undefined && DAEMON_IMAGE.test(inspection.Config?.Image ?? '')) || undefined,
    startedMs: startedMs > 0 ? startedMs : undefined,
  };
}

export function connectEngine(host: RuntimeHost, engine: Engine): Connection {
  /** Sockets that gave no answer in this refresh, so that each container does not wait in turn. */
  const silent = new Map<string, unknown>();
  let refreshing = newRound(false);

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

  function waysToInspect(id: string, uid: number | undefined, round: Round): (() => Promise<Inspection | undefined>)[] {
    const readFiles = async (): Promise<Inspection | undefined> => {
      const user = uid === undefined ? undefined : await host.findUser(uid);
      return user && !user.home ? undefined : engine.readFiles(host, { ...round, id, home: user?.home });
    };
    const ways = [readFiles, () => askSocket(id, uid)];
    return engine.prefers === 'files' ? ways : ways.reverse();
  }

  async function eventsOf({ id, uid, startedMs = 1000 }: Run): Promise<EngineEvent[]> {
    const socket = engine.socketOf(host, uid);
    const seconds = (timeMs: number): string => (timeMs / SECOND_MS).toFixed(3);
    const query = new URLSearchParams({ since: seconds(startedMs), filters: JSON.stringify({ container: [id] }) });
    if (engine.endsEventsBy === 'until') query.set('until', seconds(Date.now()));
    else query.set('stream', 'false');
    const events: EngineEvent[] = [];
    const options = { signal: host.signal, timeoutMs: SOCKET_DEADLINE_MS, maxBytes: MIB };
    const keep = (line: string): void => void events.push(JSON.parse(line) as EngineEvent);
    await streamLines({ url: `unix://${socket}` }, `/events?${query.toString()}`, keep, options);
    return events;
  }

  async function endingOf(run: Run, round: Round): Promise<Ending | 'later' | undefined> {
    for (const way of waysToInspect(run.id, run.uid, round)) {
      const inspection = await way().catch(() => undefined);
      const startedMs = Date.parse(inspection?.State?.StartedAt ?? '');
      if (!inspection?.State || startedMs !== run.startedMs) continue;
      return inspection.State.Running ? 'later' : (containerEnding(inspection) ?? 'later');
    }
    if (!existsSync(engine.socketOf(host, run.uid))) return undefined;
    // The cgroup can go before the engine has logged the death.
    return endingInEvents(await eventsOf(run)) ?? 'later';
  }

  async function describe({ id, cgroups }: Found, sofar: (description: Description) => void): Promise<Outcome> {
    const uid = uidOfPath(cgroups[0]!.folder.path);
    const user = uid === undefined ? undefined : await host.findUser(uid);
    const unnamed = { user: user?.name };
    if (user) sofar(unnamed);
    let failure: string | undefined;
    for (const way of waysToInspect(id, uid, refreshing)) {
      try {
        const inspection = await way();
        if (!inspection) continue;
        const toolkit = await refreshing.once('toolkit', () => readToolkit(host.hostRoot));
        const description = describeContainer(inspection, user?.name, toolkit);
        if (!inspection.lacksLabels) return { description };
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
    async endingsOf(runs) {
      const answers: Answers = new Map();
      const round = newRound(true);
      for (const run of runs) answers.set(run, await endingOf(run, round).catch(() => 'later' as const));
      return answers;
    },
    describe(id) {
      const description = containers.describe(id);
      if (!description?.devices?.length) return description;
      return { ...description, devices: description.devices.map((claim) => withWholeUuid(claim, host.devices())) };
    },
    refresh(found, isPeriodic) {
      silent.clear();
      refreshing = newRound(false);
      return containers.refresh(found, isPeriodic);
    },
  };
}
