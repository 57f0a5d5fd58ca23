import type { ClaimResult } from '../../../../common/clients/kubernetes-devices.js';
import type { PluginAnswer } from '../../../../proto/generated/kubelet/kubelet.js';
import type { PodDetails } from './objects.js';

/** What the kubelet gave one container of one resource. Nobody who can only make and edit pods can change it. */
export interface Grant {
  container: string;
  resource: string;
  ids: string[];
  /** Known only from the checkpoint. */
  answer?: PluginAnswer;
}

export interface StagedGrant extends Grant {
  /** An init container runs alone, and is "over" once the pod has moved on. */
  stage: 'lasting' | 'init' | 'over';
}

/** A device of one of a pod's ResourceClaims. */
export interface ClaimedDevice extends ClaimResult {
  claimName: string;
  /** False when only the kubelet has told of it, which does not say how much of it is meant, or what for. */
  isFromApi: boolean;
}

/** The ids that the plugins offer, by resource. */
export type Offers = Map<string, string[]>;

/** Volcano's vGPU makes up an id for each MiB and each percent of a card. They are many, and say nothing. */
export function namesADevice(id: string): boolean {
  return !/^GPU-.*-(memory|core)-\d+$/.test(id);
}

export interface ContainerSigns {
  details: PodDetails | undefined;
  /** Those that the kubelet's socket lists, which leaves out init containers. */
  listed: string[] | undefined;
  running: string[];
}

export function withStages(grants: Grant[], { details, listed, running }: ContainerSigns): StagedGrant[] {
  const isInit = (grant: Grant): boolean => {
    const specified = details?.containers.find(({ name }) => name === grant.container);
    if (specified) return specified.isInit;
    // The kubelet hands an init container's ids on to the containers after it.
    const isReused = grants.some(
      (other) =>
        other.container !== grant.container &&
        other.resource === grant.resource &&
        other.ids.some((id) => grant.ids.includes(id)),
    );
    return !(listed ? listed.includes(grant.container) : !isReused || running.includes(grant.container));
  };
  return grants.map((grant) => {
    const isOver = running.length > 0 && !running.includes(grant.container);
    return { ...grant, stage: !isInit(grant) ? 'lasting' : isOver ? 'over' : 'init' };
  });
}
