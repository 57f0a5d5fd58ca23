import { existsSync } from 'node:fs';
import { hostPath, readHostFile } from '../host-files.js';

/** The settings by which NVIDIA's container toolkit decides which GPUs a container gets. */
export interface Toolkit {
  /** Variables that Swarm sets, which outrank NVIDIA_VISIBLE_DEVICES. */
  swarmVariables: string[];
  obeysMounts: boolean;
  obeysUnprivilegedVariables: boolean;
  /** Podman runs it for every container, whatever the runtime. */
  isPodmanHook: boolean;
  /** Set when the settings could not be read, and these are the usual ones. */
  guess?: string;
}

const CONFIG = '/etc/nvidia-container-runtime/config.toml';
const HOOK_FOLDERS = ['/usr/share/containers/oci/hooks.d', '/etc/containers/oci/hooks.d'];

/** All three settings are plain keys above the file's first table. */
function parseToolkit(config: string): Omit<Toolkit, 'isPodmanHook'> {
  const top = config.split(/^\s*\[/m)[0]!;
  const setting = (key: string): string | undefined =>
    new RegExp(`^[ \\t]*${key}[ \\t]*=[ \\t]*["']?([^"'#\\r\\n]*)`, 'm').exec(top)?.[1]?.trim();
  return {
    swarmVariables: setting('swarm-resource')?.match(/[^\s,]+/g) ?? [],
    obeysMounts: setting('accept-nvidia-visible-devices-as-volume-mounts') === 'true',
    obeysUnprivilegedVariables: setting('accept-nvidia-visible-devices-envvar-when-unprivileged') !== 'false',
  };
}

export const USUAL_TOOLKIT: Toolkit = { ...parseToolkit(''), isPodmanHook: false };

export async function readToolkit(hostRoot: string): Promise<Toolkit> {
  const isPodmanHook = HOOK_FOLDERS.some((folder) => existsSync(hostPath(hostRoot, folder, 'oci-nvidia-hook.json')));
  try {
    return { ...parseToolkit((await readHostFile(hostPath(hostRoot, CONFIG))) ?? ''), isPodmanHook };
  } catch {
    return { ...USUAL_TOOLKIT, isPodmanHook, guess: `${CONFIG} could not be read` };
  }
}
