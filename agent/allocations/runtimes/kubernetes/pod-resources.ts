import { MIB, SECOND_MS } from '../../../../common/units.js';
import {
  type ListedPod,
  type NoArguments,
  type PluginDevices,
  PodResourcesListerDefinition as Lister,
} from '../../../../proto/generated/kubelet/kubelet.js';
import { grpcMethod, type RpcMethod } from '../../../../proto/rpc.js';
import { type ClaimedDevice, type Grant, namesADevice, type Offers } from './grants.js';

const DEADLINE_MS = 5 * SECOND_MS;
const CHANNEL_OPTIONS = {
  'grpc.default_authority': 'localhost',
  'grpc.enable_http_proxy': 0,
  'grpc.max_receive_message_length': 32 * MIB,
  // Otherwise a call after the kubelet's restart would wait out the last channel's pause between attempts.
  'grpc.use_local_subchannel_pool': 1,
};

export interface Listing {
  containers: string[];
  grants: Grant[];
  claimed: ClaimedDevice[];
}

async function call<Response>(
  socket: string,
  method: RpcMethod<NoArguments, Response>,
  signal: AbortSignal,
): Promise<Response> {
  const { Client, credentials } = await import('@grpc/grpc-js');
  signal.throwIfAborted();
  const client = new Client(`unix:${socket}`, credentials.createInsecure(), CHANNEL_OPTIONS);
  const { path, requestSerialize, responseDeserialize } = grpcMethod(Lister, method);
  const options = { deadline: Date.now() + DEADLINE_MS };
  return new Promise((resolve, reject) => {
    const cancel = (): void => request.cancel();
    const request = client.makeUnaryRequest(
      path,
      requestSerialize,
      responseDeserialize,
      {},
      options,
      (error, answer) => {
        signal.removeEventListener('abort', cancel);
        client.close();
        if (error) reject(error);
        else resolve(answer!);
      },
    );
    signal.addEventListener('abort', cancel);
  });
}

function idsByResource(entries: PluginDevices[]): Offers {
  const found = new Map<string, Set<string>>();
  for (const { resource, ids } of entries) {
    for (const id of ids.filter(namesADevice)) found.set(resource, (found.get(resource) ?? new Set<string>()).add(id));
  }
  return new Map(Array.from(found, ([resource, ids]) => [resource, [...ids]]));
}

function listingOf({ containers }: ListedPod): Listing {
  return {
    containers: containers.map(({ name }) => name),
    grants: containers.flatMap(({ name, devices }) =>
      Array.from(idsByResource(devices), ([resource, ids]) => ({ container: name, resource, ids })),
    ),
    claimed: containers
      .flatMap(({ claims }) => claims)
      .flatMap(({ name, devices }) =>
        devices.map(({ shareId, ...device }) => ({
          ...device,
          shareID: shareId || undefined,
          claimName: name,
          isFromApi: false,
        })),
      ),
  };
}

/** By NAMESPACE/NAME, as the socket tells no UIDs. */
export async function listPods(socket: string, signal: AbortSignal): Promise<Map<string, Listing>> {
  const { pods } = await call(socket, Lister.methods.list, signal);
  return new Map(pods.map((pod) => [`${pod.namespace}/${pod.name}`, listingOf(pod)]));
}

export async function listOffers(socket: string, signal: AbortSignal): Promise<Offers> {
  return idsByResource((await call(socket, Lister.methods.getAllocatableResources, signal)).devices);
}
