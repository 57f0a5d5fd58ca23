import type { DeviceClaim } from '../../../device-claims.js';
import type { StagedGrant } from '../grants.js';
import { npusIn } from '../plugin-answer.js';
import { annotatedPortions, peakOf, portionOf, tokenClaims } from '../virtual-devices.js';
import { type Layer, type NodeDevices, pluginLayer, type PodDevices } from './layer.js';

/** A chip's die id, which npu-smi's table does not show, and a number. */
const TOKEN = /^[0-9A-F]{1,8}(-[0-9A-F]{1,8}){4}-\d+$/i;

/** The annotation is named after the model, as the resource is. */
function annotated(grant: StagedGrant, pod: PodDevices): DeviceClaim[] | undefined {
  const annotations = Object.entries(pod.details?.annotations ?? {});
  const ofAnyModel = annotations.filter(([key]) => /^hami\.io\/Ascend[\w-]+-devices-allocated$/.test(key));
  const own = ofAnyModel.find(([key]) => key === `hami.io/${grant.resource.split('/')[1]}-devices-allocated`);
  const [, text] = own ?? ofAnyModel[0] ?? [];
  return text === undefined ? undefined : annotatedPortions(text, grant, pod);
}

function readChips(grant: StagedGrant, pod: PodDevices, node: NodeDevices): DeviceClaim[] {
  const portions = annotated(grant, pod);
  const { ASCEND_VNPU_SPECS: template, NPU_MEM_QUOTA: mib, NPU_PRIORITY: corePercent } = grant.answer?.variables ?? {};
  const answered = npusIn(grant.answer).map((id, at): DeviceClaim => {
    if (!template) return portionOf(id, mib, corePercent);
    // The vNPU is made only as the container starts, and not every driver lists it.
    const memoryBytes = portions?.[at]?.memoryBytes;
    const guess = `no vNPU of the template ${template} is listed`;
    return { id, profile: template, otherwise: { id, memoryBytes, guess, mayOverlap: true } };
  });
  if (answered.length > 0) return answered;

  const guess = "neither the plugin's answer nor a fitting annotation was found";
  return (portions ?? tokenClaims(grant, node, guess)).map((claim) => {
    const chip = node.registered.find(({ id }) => id === claim.id);
    return chip ? { ...claim, id: `ascend:index:${chip.index}` } : claim;
  });
}

/** HAMi's Ascend plugin: whole chips, vNPUs made from a template, and shares that its library enforces. */
export const hamiAscend: Layer = pluginLayer(
  ({ ids, resource, answer }, pod) =>
    ids.every((id) => !/^(Ascend|npu)/.test(id) && /-\d+$/.test(id)) &&
    (ids.some((id) => TOKEN.test(id)) ||
      npusIn(answer).length > 0 ||
      `hami.io/${resource.split('/')[1]}-devices-allocated` in (pod.details?.annotations ?? {})),
  (grants, pod, node) => peakOf(grants, (grant) => readChips(grant, pod, node)),
);
