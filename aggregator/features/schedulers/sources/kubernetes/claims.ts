import { type Endpoint, getJson } from '../../../../../common/clients/http-json.js';
import { inAnyVersion, type KubernetesObject } from '../../../../../common/clients/kubernetes.js';
import { DRA_APIS } from '../../../../../common/clients/kubernetes-devices.js';
import type { ClaimReference } from '../../../../../common/clients/kubernetes-pods.js';
import { PoolstatError } from '../../../../../common/errors.js';
import { sumOf } from '../../latency.js';
import { Mirror } from './mirror.js';

/** What a ResourceClaim still needs. */
export interface ClaimDemand {
  cards: number;
  /** Also set when the amount is unknown. */
  needsSlices: boolean;
}

export interface ClaimDemands {
  /** Undefined for one that could not be read. */
  of(namespace: string, claim: ClaimReference): ClaimDemand | undefined;
  /** Why some could not be read. */
  failure?: unknown;
}

interface Request {
  deviceClassName?: string;
  allocationMode?: string;
  count?: number;
  adminAccess?: boolean;
  capacity?: object;
}

interface ClaimSpec {
  /** v1beta1 has a request's fields at its top. */
  devices?: { requests?: (Request & { exactly?: Request; firstAvailable?: Request[] })[] };
}

/** A template has the claim's spec inside its own. */
interface RawClaim extends KubernetesObject {
  spec?: ClaimSpec & { spec?: ClaimSpec };
  status?: { allocation?: object };
}

const COLLECTIONS = { claim: 'resourceclaims', template: 'resourceclaimtemplates' };
const WHOLE_CARDS = 'gpu.nvidia.com';
/** A site may make classes of its own, and we can only go by their names. */
const ACCELERATOR_CLASS = /gpu|npu|ascend|\bmig\b/;

function reduceClaim({ metadata, spec, status }: RawClaim): [string, ClaimDemand] {
  const asked = status?.allocation ? [] : ((spec?.spec ?? spec)?.devices?.requests ?? []);
  const choices = asked
    .map((request) => request.firstAvailable ?? [request.exactly ?? request])
    .filter((some) =>
      some.some(({ deviceClassName = '', adminAccess }) => !adminAccess && ACCELERATOR_CLASS.test(deviceClassName)),
    );
  const isWhole = ([only, ...others]: Request[]): boolean =>
    others.length === 0 && only?.deviceClassName === WHOLE_CARDS && only.allocationMode !== 'All' && !only.capacity;
  const cards = sumOf(choices.filter(isWhole).map(([only]) => only!.count ?? 1));
  return [`${metadata.namespace}/${metadata.name}`, { cards, needsSlices: !choices.every(isWhole) }];
}

/** Claims and their templates are followed only from when a waiting pod has one. */
export function followClaims(
  endpoint: Endpoint,
  signal: AbortSignal,
): (wanted: ClaimReference[]) => Promise<ClaimDemands> {
  const mirrors = new Map<ClaimReference['kind'], Mirror<RawClaim, [string, ClaimDemand]>>();
  async function read(kind: ClaimReference['kind']): Promise<Map<string, ClaimDemand>> {
    if (!mirrors.has(kind)) {
      const paths = DRA_APIS.map((api) => `${api}/${COLLECTIONS[kind]}`);
      const path = await inAnyVersion(paths, (one) => getJson(endpoint, `${one}?limit=1`, { signal }).then(() => one));
      if (!path)
        throw new PoolstatError('not-found', `Kubernetes serves ${COLLECTIONS[kind]} in no version that we know`);
      if (!mirrors.has(kind)) mirrors.set(kind, new Mirror(endpoint, path, reduceClaim, signal));
    }
    return new Map((await mirrors.get(kind)!.read()).live);
  }
  return async (wanted) => {
    const known = new Map<string, Map<string, ClaimDemand> | undefined>();
    let failure: unknown;
    for (const kind of new Set(wanted.map((claim) => claim.kind))) {
      known.set(kind, await read(kind).catch((error: unknown) => void (failure = error)));
    }
    return { of: (namespace, { kind, name }) => known.get(kind)?.get(`${namespace}/${name}`), failure };
  };
}
