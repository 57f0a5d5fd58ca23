import { existsSync } from 'node:fs';
import { connect as connectSocket } from 'node:net';
import { join } from 'node:path';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { messageOf } from '../../../../common/errors.js';
import { MIB, SECOND_MS } from '../../../../common/units.js';
import type { DeviceClaim } from '../../device-claims.js';
import { readHostJson } from '../../host-files.js';

/** Undefined for a pod that the kubelet does not list. */
export type ClaimsOf = (pod: { uid: string; namespace?: string; name?: string }) => DeviceClaim[] | undefined;

const DEADLINE_MS = 5 * SECOND_MS;
const MAX_BYTES = 16 * MIB;
/** A gRPC message follows a flag and its length. */
const FRAME_HEADER_BYTES = 5;
const ACCELERATOR = /^(nvidia\.com\/(gpu|mig-)|huawei\.com\/(Ascend|npu))/;
/** The number of a time slice: NVIDIA's, GKE's, or HAMi's after a whole UUID. */
const REPLICA = /::\d+$|\/vgpu\d+$|(?<=^GPU-[0-9a-f-]{36})-\d+$/;

/** One call with an empty request. Made by hand, as two such calls need no copy of its .proto file. */
async function callKubelet(socket: string, method: string, stopping: AbortSignal): Promise<Uint8Array> {
  const { connect } = await import('node:http2');
  const session = connect('http://localhost', { createConnection: () => connectSocket(socket) });
  // Its request fails too, and that is where the error is handled.
  session.on('error', () => undefined);
  const deadline = setTimeout(() => session.destroy(new Error('no answer in time')), DEADLINE_MS);
  try {
    const path = `/v1.PodResourcesLister/${method}`;
    const headers = { ':method': 'POST', ':path': path, 'content-type': 'application/grpc', te: 'trailers' };
    const request = session.request(headers, { signal: stopping }).end(Buffer.alloc(FRAME_HEADER_BYTES));
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of request as AsyncIterable<Buffer>) {
      if ((bytes += chunk.length) > MAX_BYTES) throw new Error('its answer is too long');
      chunks.push(chunk);
    }
    const frame = Buffer.concat(chunks);
    const isWhole = bytes >= FRAME_HEADER_BYTES && frame.readUInt32BE(1) === bytes - FRAME_HEADER_BYTES;
    if (!isWhole) throw new Error(`it did not answer ${method}`);
    return frame.subarray(FRAME_HEADER_BYTES);
  } catch (error) {
    throw new Error(`cannot read pods' devices from ${socket}: ${messageOf(error)}`, { cause: error });
  } finally {
    clearTimeout(deadline);
    session.destroy();
  }
}

/** Every string or message that has this field number. */
function fields(message: Uint8Array, number: number): Uint8Array[] {
  const reader = new BinaryReader(message);
  const found: Uint8Array[] = [];
  while (reader.pos < reader.len) {
    const [field, type] = reader.tag();
    if (field === number && type === WireType.LengthDelimited) found.push(reader.bytes());
    else reader.skip(type);
  }
  return found;
}

const texts = (message: Uint8Array, number: number): string[] =>
  fields(message, number).map((bytes) => Buffer.from(bytes).toString());

/** ContainerDevices { resource_name = 1, device_ids = 2 } */
const pluginIds = (devices: Uint8Array): string[] =>
  ACCELERATOR.test(texts(devices, 1)[0] ?? '') ? texts(devices, 2) : [];

/** ContainerResources { devices = 2, dynamic_resources = 5 { claim_resources = 4 { driver_name = 2, device_name = 4 } } } */
function containerIds(container: Uint8Array): string[] {
  const claimed = fields(container, 5).flatMap((resource) => fields(resource, 4));
  const dynamic = claimed
    .filter((claim) => texts(claim, 2)[0] === 'gpu.nvidia.com')
    .flatMap((claim) => texts(claim, 4));
  return [...fields(container, 2).flatMap(pluginIds), ...dynamic];
}

/** A time slice is one share among all that the plugin offers of its card. An init container's ids are reused. */
function toClaims(ids: string[], offered: string[]): DeviceClaim[] {
  return [...new Set(ids)].map((id) => {
    const device = id.replace(REPLICA, '');
    const slices = device === id ? 0 : offered.filter((other) => other.replace(REPLICA, '') === device).length;
    return slices > 0 ? { id: device, share: 1 / slices } : { id: device };
  });
}

async function fromSocket(socket: string, signal: AbortSignal): Promise<ClaimsOf> {
  // ListPodResourcesResponse { pod_resources = 1 { name = 1, namespace = 2, containers = 3 } }
  const pods = fields(await callKubelet(socket, 'List', signal), 1);
  const held = new Map(
    pods.map((pod) => [`${texts(pod, 2)[0]}/${texts(pod, 1)[0]}`, fields(pod, 3).flatMap(containerIds)]),
  );
  const isSliced = [...held.values()].flat().some((id) => REPLICA.test(id));
  const offered = isSliced
    ? fields(await callKubelet(socket, 'GetAllocatableResources', signal), 1).flatMap(pluginIds)
    : [];
  return ({ namespace, name }) => {
    const ids = held.get(`${namespace}/${name}`);
    return ids && toClaims(ids, offered);
  };
}

interface Checkpoint {
  Data?: {
    /** Ids are by NUMA node, or in old kubelets a plain list. */
    PodDeviceEntries?: { PodUID: string; ResourceName: string; DeviceIDs: Record<string, string[] | string> }[] | null;
    RegisteredDevices?: Record<string, string[]> | null;
  };
}

function fromCheckpoint({ Data }: Checkpoint): ClaimsOf {
  const entries = Data?.PodDeviceEntries?.filter(({ ResourceName }) => ACCELERATOR.test(ResourceName)) ?? [];
  const offered = Object.values(Data?.RegisteredDevices ?? {}).flat();
  return ({ uid }) => {
    const own = entries.filter(({ PodUID }) => PodUID === uid);
    return toClaims(
      own.flatMap(({ DeviceIDs }) => Object.values(DeviceIDs).flat()),
      offered,
    );
  };
}

/** Asks the kubelet which devices it gave each pod. Without its socket, its checkpoint file says the same. */
export async function readPodDevices(kubeletDir: string, signal: AbortSignal): Promise<ClaimsOf> {
  const socket = join(kubeletDir, 'pod-resources/kubelet.sock');
  if (existsSync(socket)) return fromSocket(socket, signal);
  const checkpoint = await readHostJson<Checkpoint>(join(kubeletDir, 'device-plugins/kubelet_internal_checkpoint'));
  return checkpoint ? fromCheckpoint(checkpoint) : () => undefined;
}
