import { hostPath, readHostJson } from '../host-files.js';
import type { MatchSegment } from '../place.js';
import type { Inspection } from './container-devices.js';
import { connectEngine, type Engine } from './container-engine.js';
import { reservedByLimits, type Runtime } from './runtime.js';

/** Where others keep cgroups that are named, as Docker's are, by a bare id. */
const FOREIGN_PARENT = /^(libpod_parent|k8s\.io|default|kata_overhead|vc|lxc)$/;

const match: MatchSegment = ({ name, parents, outer }) => {
  const [, prefix, id] = /^(?:((?:.*:)?docker[-:])|kata_)?([0-9a-f]{64})(?:\.scope)?$/.exec(name) ?? [];
  if (id === undefined || outer?.runtime === 'kubernetes') return undefined;
  return prefix === undefined && FOREIGN_PARENT.test(parents.at(-1) ?? '') ? undefined : { id };
};

interface DaemonSettings {
  'data-root'?: string;
  'default-runtime'?: string;
  runtimes?: Record<string, { path?: string } | undefined>;
}

/** The host's own daemon, or the rootless one of the user with this home. */
async function findDaemon(
  hostRoot: string,
  home: string | undefined,
): Promise<{ daemon: DaemonSettings | undefined; containersFolder: string }> {
  const [settingsFile, usualRoot] =
    home === undefined
      ? ['/etc/docker/daemon.json', '/var/lib/docker']
      : [`${home}/.config/docker/daemon.json`, `${home}/.local/share/docker`];
  const daemon = await readHostJson<DaemonSettings>(hostPath(hostRoot, settingsFile)).catch(() => undefined);
  return { daemon, containersFolder: hostPath(hostRoot, daemon?.['data-root'] ?? usualRoot, 'containers') };
}

/** Its files come first: they need only be read, while its socket is as powerful as root. */
const engine: Engine = {
  prefers: 'files',
  endsEventsBy: 'until',
  remedy: 'run the agent as root, or give it the socket with --docker-socket',
  socketOf({ hostRoot, isLocal, settings, environment }, uid) {
    if (uid !== undefined) return hostPath(hostRoot, `run/user/${uid}/docker.sock`);
    const fromVariable = isLocal ? /^unix:\/\/(.+)/.exec(environment.DOCKER_HOST ?? '')?.[1] : undefined;
    return settings.dockerSocket ?? fromVariable ?? hostPath(hostRoot, 'run/docker.sock');
  },
  async readFiles({ hostRoot }, { id, home, once, isStateOnly }) {
    const { daemon, containersFolder } = await once(`daemon ${home}`, () => findDaemon(hostRoot, home));
    const container = await readHostJson<Inspection>(`${containersFolder}/${id}/config.v2.json`);
    if (!container || isStateOnly) return container;
    const HostConfig = await readHostJson<Inspection['HostConfig']>(`${containersFolder}/${id}/hostconfig.json`);
    const Runtime = HostConfig?.Runtime || daemon?.['default-runtime'];
    return {
      ...container,
      HostConfig: { ...HostConfig, Runtime },
      OCIRuntime: daemon?.runtimes?.[Runtime ?? '']?.path,
    };
  },
};

export const docker: Runtime = {
  name: 'docker',
  match,
  isScheduler: false,
  reservedBy: reservedByLimits,
  connect: (host) => connectEngine(host, engine),
};
