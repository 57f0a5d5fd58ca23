import { readCheckpoint } from '../allocations/runtimes/kubernetes/checkpoint.js';
import type { Grant } from '../allocations/runtimes/kubernetes/grants.js';
import { findCheckpoints } from '../allocations/runtimes/kubernetes/kubelet.js';
import { gpusIn, npusIn } from '../allocations/runtimes/kubernetes/plugin-answer.js';
import type { AllocationSettings } from '../allocations/settings.js';
import type { Scrubber } from '../devices/scrub.js';
import { shapeOfId } from './saved-reading.js';

export const GRANTS_FILE = 'kubelet-grants.json';

/** A number, perhaps with a unit. */
const AMOUNT = /^[\d.]{1,15}[a-z]{0,3}$/i;

/**
 * What the device plugins gave each pod, before any layer has read it: a misread layer cannot be mended without this.
 * Undefined where there is no checkpoint to read, of which the check of Kubernetes tells.
 */
export async function saveGrants(
  hostRoot: string,
  settings: AllocationSettings,
  scrubber: Scrubber,
): Promise<string | undefined> {
  const scrub = (text: string): string => (AMOUNT.test(text) ? text : shapeOfId(scrubber.scrub(text)));
  // Resources and variables are named by the plugin, and containers by their owner.
  const scrubGrant = (pod: string, { resource, ids, answer }: Grant): object => ({
    pod: scrubber.scrub(pod),
    resource,
    ids: ids.map(scrub),
    devices: [...gpusIn(answer), ...npusIn(answer)].map(scrub),
    variables: Object.fromEntries(Object.entries(answer?.variables ?? {}).map(([name, text]) => [name, scrub(text)])),
  });
  const saved: object[] = [];
  for (const path of findCheckpoints({ hostRoot, settings })) {
    const checkpoint = await readCheckpoint(path).catch(() => undefined);
    if (!checkpoint) continue;
    saved.push({
      grants: [...checkpoint.grants].flatMap(([pod, grants]) => grants.map((grant) => scrubGrant(pod, grant))),
      offers: Object.fromEntries(Array.from(checkpoint.offers, ([resource, ids]) => [resource, ids.map(scrub)])),
    });
  }
  return saved.length > 0 ? `${JSON.stringify(saved, undefined, 2)}\n` : undefined;
}
