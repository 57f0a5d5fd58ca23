import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { Server, ServerCredentials, status } from '@grpc/grpc-js';
import { expect } from '@jest/globals';
import { MIB } from '../../common/units.js';
import { Offers, PluginAnswer, PodList, PodResourcesListerDefinition } from '../../proto/generated/kubelet/kubelet.js';
import { DeviceFacts } from '../../proto/generated/poolstat/v1/report.js';
import { grpcService } from '../../proto/rpc.js';
import { onCleanup } from './cleanup.js';
import { fixtureGpu, watchAllocations } from './fixture-allocations.js';
import { cgroupPaths, fixtureContainerId, FixtureHost, fixtureUuid } from './fixture-host.js';
import { serveJson } from './http-server.js';
import { eventually } from './wait.js';

export const CARD_MIB = 80_000;
export const gpuId = (index: number) => fixtureGpu(index).id;
export const fixtureCard = (index: number, more = {}) =>
  fixtureGpu(index, { memoryTotalBytes: CARD_MIB * MIB, ...more });
export const fixtureChip = (index: number, more = {}) =>
  DeviceFacts.create({ id: `chip${index}`, vendor: 'ascend', index, memoryTotalBytes: 64_000 * MIB, ...more });
export const numbered = (prefix: string, count: number) => Array.from({ length: count }, (_, at) => `${prefix}${at}`);

export interface FixtureContainer {
  name?: string;
  isInit?: boolean;
  isRunning?: boolean;
  requests?: Record<string, string>;
  /** Its process, and that process's variables. */
  process?: { pid: number; environment: string };
  /** What the kubelet gave it, by resource. */
  given?: Record<string, string[]>;
  /** The variables in the plugin's answer, and the rest of that. */
  variables?: Record<string, string>;
  answer?: object;
  /** As the kubelet lists them. */
  claims?: { name: string; devices: object[] }[];
  status?: object;
}

/** With no `containers`, it is its own only container. */
export interface FixturePod extends FixtureContainer {
  namespace?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  containers?: FixtureContainer[];
  metadata?: object;
  spec?: object;
  podStatus?: object;
}

/** A FixtureHost with pods, a stand-in for the kubelet's socket and checkpoint, and one for the API. */
export class FixtureNode {
  readonly host = new FixtureHost();
  readonly node = { metadata: { name: 'n1', annotations: {} } };
  /** The API's objects, which a test may change. */
  readonly items = [];
  readonly routes: Record<string, unknown> = {
    '/api/v1/pods': { metadata: {}, items: this.items },
    '/api/v1/nodes/n1': this.node,
  };
  isSocketDown = false;
  private readonly listed = [];
  private readonly entries = [];

  constructor(
    readonly devices: DeviceFacts[],
    readonly offers: Record<string, string[]> = {},
    readonly kubeletDir = 'var/lib/kubelet',
  ) {
    this.writeCheckpoint();
  }

  get checkpointPath() {
    return `${this.kubeletDir}/device-plugins/kubelet_internal_checkpoint`;
  }

  addPod(name: string, pod: FixturePod = {}) {
    const { namespace = 'ml', labels, annotations } = pod;
    const uid = fixtureUuid(this.items.length + 1);
    const containers = (pod.containers ?? [pod]).map((container, at) => ({
      name: 'main',
      isRunning: !container.isInit,
      id: fixtureContainerId(100 * this.items.length + at + 1),
      ...container,
    }));
    const running = containers.filter(({ isRunning }) => isRunning);
    this.host.addCgroup(cgroupPaths.pod(uid), { pids: [] });
    for (const { id, process } of running) {
      this.host.addCgroup(cgroupPaths.podContainer(uid, id), process && { pids: [process.pid] });
      if (process) this.host.write(`proc/${process.pid}/environ`, process.environment);
    }
    this.host.namePod(uid, namespace, name, Object.fromEntries(running.map(({ name, id }) => [name, id])));

    const specOf = ({ name, requests, given = {} }: FixtureContainer) => {
      const counts = Object.entries(given).map(([resource, ids]) => [resource, String(ids.length)]);
      return { name, resources: { requests: { ...Object.fromEntries(counts), ...requests } } };
    };
    const [inits, mains] = [true, false].map((wanted) => containers.filter(({ isInit = false }) => isInit === wanted));
    const item = {
      metadata: { uid, name, namespace, labels, annotations: { ...annotations }, ...pod.metadata },
      spec: { initContainers: inits.map(specOf), containers: mains.map(specOf), ...pod.spec },
      status: { containerStatuses: mains.map(({ name, status }) => ({ name, ...status })), ...pod.podStatus },
    };
    this.items.push(item);
    const listedOf = ({ name, given, claims }: FixtureContainer) => ({ name, devices: asEntries(given), claims });
    this.listed.push({ name, namespace, containers: mains.map(listedOf) });
    for (const { name, given = {}, variables, answer } of containers) {
      const bytes = PluginAnswer.encode(PluginAnswer.fromPartial({ variables, ...answer })).finish();
      for (const [ResourceName, ids] of Object.entries(given)) {
        const AllocResp = Buffer.from(bytes).toString('base64');
        this.entries.push({ PodUID: uid, ContainerName: name, ResourceName, DeviceIDs: { '-1': ids }, AllocResp });
      }
    }
    this.writeCheckpoint();
    return item;
  }

  writeCheckpoint() {
    const Data = { PodDeviceEntries: this.entries, RegisteredDevices: this.offers };
    this.host.write(this.checkpointPath, JSON.stringify({ Data }));
  }

  async serveKubelet() {
    const answer = (build: () => object) => (_call, reply) =>
      this.isSocketDown ? reply({ code: status.UNAVAILABLE, details: 'it is restarting' }) : reply(null, build());
    const server = new Server();
    server.addService(grpcService(PodResourcesListerDefinition), {
      list: answer(() => PodList.fromPartial({ pods: this.listed })),
      getAllocatableResources: answer(() => Offers.fromPartial({ devices: asEntries(this.offers) })),
    });
    const folder = join(this.host.root, this.kubeletDir, 'pod-resources');
    mkdirSync(folder, { recursive: true });
    await new Promise((resolve, reject) =>
      server.bindAsync(`unix:${folder}/kubelet.sock`, ServerCredentials.createInsecure(), (error) =>
        error ? reject(error) : resolve(undefined),
      ),
    );
    onCleanup(() => server.forceShutdown());
  }

  /** Starts the allocation source, which refreshes at each reading. */
  async watch({ hasApi = true, hasSocket = true, settings = {} } = {}) {
    if (hasSocket) await this.serveKubelet();
    const { url, requests } = await serveJson(this.routes);
    this.host.write(
      'kubeconfig',
      JSON.stringify({ contexts: [{ context: {} }], clusters: [{ cluster: { server: url } }] }),
    );
    const kubeconfig = hasApi ? { kubeconfig: join(this.host.root, 'kubeconfig') } : {};
    const { next } = await watchAllocations(this.host, { runtimeRefreshMs: '10s', ...kubeconfig, ...settings });
    const read = () => next(this.devices);
    /** Waits until each pod holds what `holdingsOf` writes, and the source has these problems. */
    const expectHeld = (held: Record<string, unknown>, problems: RegExp[] = []) =>
      eventually(async () => {
        const reading = await read();
        expect(Object.fromEntries(reading.facts.map((facts) => [facts.name, this.holdingsOf(facts)]))).toEqual(held);
        expect(reading.problems.map(({ message }) => message)).toEqual(
          problems.map((one) => expect.stringMatching(one)),
        );
      });
    return { read, expectHeld, requests };
  }

  /** Such as "0.5 of 3, 0.143 of 0 MIG-a?". A card is given by its index; ? marks a guess, and ! an overbooking. */
  holdingsOf({ devices, infrastructure, unmatchedDeviceId }) {
    const parts = devices.map(({ deviceId, sliceId, fraction, guess, overbookedFraction }) => {
      const device = this.devices.find(({ id }) => id === deviceId);
      const share = fraction ?? device.slices.find(({ id }) => id === sliceId)?.fraction ?? 1;
      const held = `${Number(share.toFixed(3))} of ${device.index} ${sliceId}`.trim();
      return held + (guess ? '?' : '') + (overbookedFraction ? '!' : '');
    });
    if (unmatchedDeviceId) parts.push(`unmatched ${unmatchedDeviceId}`);
    return infrastructure ? 'infrastructure' : parts.join(', ');
  }
}

function asEntries(idsByResource: Record<string, string[]> = {}) {
  return Object.entries(idsByResource).map(([resource, ids]) => ({ resource, ids }));
}
