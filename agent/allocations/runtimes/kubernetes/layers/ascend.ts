import type { DeviceClaim } from '../../../device-claims.js';
import type { StagedGrant } from '../grants.js';
import { npusIn } from '../plugin-answer.js';
import {
  haveSameMembers,
  idsOf,
  type Layer,
  type NodeDevices,
  pluginLayer,
  type PodDevices,
  replicaClaim,
  withGuess,
} from './layer.js';

const CHIP = /^(?:Ascend\w+|npu)-(\d+)$/;
/** With -shareDevCount: the chip, and the number of the share. */
const SHARE = /^(?:Ascend\w+|npu)-\d+-\d+$/;
/** Its AI cores, its own number and its chip. */
const VNPU = /^Ascend\w+-(\d+)c[\w.]*-(\d+)-(\d+)(?:_\d+)?$/;
/** Where vNPUs are made on demand, the plugin offers a token for each AI core of the host. */
const CORE = /^npu-core-\d+$/;

const REAL_KEY = 'huawei.com/AscendReal';
const MISMATCH = `its annotation ${REAL_KEY} differs from what it was given`;
const UNSAID = `neither the plugin's answer nor the annotation ${REAL_KEY} was found`;

const isOwnId = (id: string): boolean => [CHIP, SHARE, VNPU, CORE].some((shape) => shape.test(id));
const hasAnswers = (grants: StagedGrant[]): boolean => grants.every(({ answer }) => npusIn(answer).length > 0);
const answeredIn = (grants: StagedGrant[]): string[] =>
  hasAnswers(grants) ? [...new Set(grants.flatMap(({ answer }) => npusIn(answer)))] : [];
const fileOf = (id: string): string => id.replace(CHIP, '/dev/davinci$1').replace(VNPU, '/dev/vdavinci$2');

function annotatedIds({ details }: PodDevices, key: string): string[] {
  return [...new Set(details?.annotations[key]?.split(/\s*,\s*/).filter(isOwnId))];
}

/** Under Volcano the plugin gives other chips than the kubelet chose. An annotation may say which, never how many. */
function readChips(grants: StagedGrant[], pod: PodDevices): DeviceClaim[] {
  const given = idsOf(grants);
  const claimsOn = (ids: string[], guess?: string): DeviceClaim[] => ids.map((id) => ({ id, guess }));
  const [answered, real] = [answeredIn(grants), annotatedIds(pod, REAL_KEY)];
  if (answered.length > 0) {
    return claimsOn(answered, real.length > 0 && !haveSameMembers(real.map(fileOf), answered) ? MISMATCH : undefined);
  }
  // The scheduler's own annotation is there from the start, and the plugin's some seconds later.
  const named = real.length > 0 ? real : annotatedIds(pod, grants[0]!.resource);
  if (named.length === given.length && named.every((id) => CHIP.test(id))) return claimsOn(named);
  return claimsOn(given, named.length > 0 ? MISMATCH : pod.details?.schedulerName === 'volcano' ? UNSAID : undefined);
}

/** The chips on which a pod's AI cores lie. The scheduler writes "0,1" for whole chips, and "0-vir02" for a vNPU. */
function chipsOfCores(real: string[], scheduled: string = ''): string[] {
  const numbers =
    real.length > 0 ? real.map((id) => /(\d+)(?:_\d+)?$/.exec(id)?.[1]) : /^[\d,]+/.exec(scheduled)?.[0].split(',');
  return [...new Set(numbers)].map((number) => `/dev/davinci${number}`);
}

/** The tokens say how many AI cores a pod has, and the answer or an annotation where. */
function readCores(grants: StagedGrant[], pod: PodDevices, offered: string[]): DeviceClaim[] {
  const given = idsOf(grants);
  const [answered, real] = [answeredIn(grants), annotatedIds(pod, REAL_KEY)];
  const chips = chipsOfCores(real, pod.details?.annotations[grants[0]!.resource]);
  const coresOn = (some: string[]): DeviceClaim[] =>
    some.map((id) =>
      offered.length > 0
        ? { id, shareOfHost: given.length / offered.length / some.length }
        : { id, shareGuess: 'the kubelet does not say how many AI cores the host has', mayOverlap: true },
    );
  const vnpu = (id: string): DeviceClaim => ({ id, otherwise: coresOn(chips.slice(0, 1))[0] });

  if (answered.length > 0) {
    const agrees = real.length === 0 || haveSameMembers(real.map(fileOf), answered) || haveSameMembers(chips, answered);
    const isPartOfChip = grants.some(({ answer }) => answer?.variables.ASCEND_VNPU_SPECS);
    const claims = isPartOfChip
      ? coresOn(answered)
      : answered.map((id) => (id.includes('vdavinci') ? vnpu(id) : { id }));
    return withGuess(claims, agrees ? undefined : MISMATCH);
  }
  // A token matches no device, and so is reported.
  if (chips.length === 0) return [{ id: given[0]! }];
  const [name, cores] = VNPU.exec(real[0] ?? '') ?? [];
  if (name === undefined) return coresOn(chips);
  return Number(cores) === given.length ? [vnpu(fileOf(name))] : withGuess(coresOn(chips), MISMATCH);
}

/** A vNPU that was made beforehand. While npu-smi does not list it, the others of its chip give its size. */
function readVnpu(id: string, offered: string[]): DeviceClaim {
  const [, cores, , chip] = VNPU.exec(id)!;
  const ofChip = [...new Set([id, ...offered])].map((other) => VNPU.exec(other)).filter((parts) => parts?.[3] === chip);
  const share = Number(cores) / ofChip.reduce((sum, parts) => sum + Number(parts![1]), 0);
  return { id, otherwise: { id: `/dev/davinci${chip}`, share, guess: `npu-smi does not list the vNPU ${id}` } };
}

function read(grants: StagedGrant[], pod: PodDevices, { offers }: NodeDevices): DeviceClaim[] {
  const given = idsOf(grants);
  const offered = offers.get(grants[0]!.resource) ?? [];
  if (given.every((id) => CORE.test(id))) return readCores(grants, pod, offered);
  if (given.every((id) => VNPU.test(id))) return given.map((id) => readVnpu(id, [...offers.values()].flat()));
  if (!given.every((id) => SHARE.test(id))) return readChips(grants, pod);

  const shares = given.map((id) => replicaClaim(id, /-\d+$/, offered));
  const answered = answeredIn(grants);
  if (answered.length === 0 || haveSameMembers([...new Set(shares.map(({ id }) => fileOf(id)))], answered))
    return shares;
  return shares.map((share, at) => ({ ...share, id: answered[at % answered.length]! }));
}

const readGrants = pluginLayer(({ ids }) => ids.some(isOwnId), read);

/** Huawei's own plugin: chips, shared chips, and vNPUs made beforehand or on demand. */
export const ascend: Layer = (pod, node) => {
  const mayBeSwapped = pod.grants.filter(({ ids }) => ids.some((id) => CHIP.test(id) || CORE.test(id)));
  // Before MindCluster 6.0 the plugin writes it up to 5 s after the pod has started.
  const awaitsAnnotation = !hasAnswers(mayBeSwapped) && annotatedIds(pod, REAL_KEY).length === 0;
  return { ...readGrants(pod, node), awaitsAnnotation };
};
