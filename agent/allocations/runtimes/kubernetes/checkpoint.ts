import { MIB } from '../../../../common/units.js';
import { PluginAnswer } from '../../../../proto/generated/kubelet/kubelet.js';
import { readHostJson } from '../../host-files.js';
import { type Grant, namesADevice, type Offers } from './grants.js';

/** With an id for each MiB of its cards, a host's checkpoint runs to several megabytes. */
const MAX_BYTES = 32 * MIB;

interface CheckpointFile {
  Data?: {
    PodDeviceEntries?:
      | {
          PodUID: string;
          ContainerName?: string;
          ResourceName: string;
          /** By NUMA node, or in old kubelets a plain list. */
          DeviceIDs?: Record<string, string[] | string> | null;
          AllocResp?: string | null;
        }[]
      | null;
    RegisteredDevices?: Record<string, string[] | null> | null;
  };
}

export interface Checkpoint {
  /** By the pod's UID. */
  grants: Map<string, Grant[]>;
  offers: Offers;
}

/** The kubelet's own record of what the device plugins gave, init containers included. Undefined if it is absent. */
export async function readCheckpoint(path: string): Promise<Checkpoint | undefined> {
  const file = await readHostJson<CheckpointFile>(path, MAX_BYTES);
  if (!file) return undefined;
  if (!file.Data || !('PodDeviceEntries' in file.Data)) throw new Error('it is in a format that we do not know');
  const grants = new Map<string, Grant[]>();
  for (const { PodUID, ContainerName = '', ResourceName, DeviceIDs, AllocResp } of file.Data.PodDeviceEntries ?? []) {
    const ids = [...new Set(Object.values(DeviceIDs ?? {}).flat())].filter(namesADevice);
    if (ids.length === 0) continue;
    const answer = AllocResp ? PluginAnswer.decode(Buffer.from(AllocResp, 'base64')) : undefined;
    grants.set(PodUID, [
      ...(grants.get(PodUID) ?? []),
      { container: ContainerName, resource: ResourceName, ids, answer },
    ]);
  }
  const registered = Object.entries(file.Data.RegisteredDevices ?? {});
  return { grants, offers: new Map(registered.map(([resource, ids]) => [resource, ids?.filter(namesADevice) ?? []])) };
}
