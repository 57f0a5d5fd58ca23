import { errnoOf } from '../errors.js';
import { type CallOptions, type Endpoint, getJson } from './http-json.js';

const GROUP = '/apis/kueue.x-k8s.io';

/** The path of Kueue's API, or undefined in a cluster without Kueue. Any user may ask. */
export async function findKueueApi(endpoint: Endpoint, options: CallOptions): Promise<string | undefined> {
  try {
    const { body } = await getJson<{ preferredVersion?: { version?: string } } | null>(endpoint, GROUP, options);
    const version = body?.preferredVersion?.version;
    return version ? `${GROUP}/${encodeURIComponent(version)}` : undefined;
  } catch (error) {
    if (errnoOf(error) === 'not-found') return undefined;
    throw error;
  }
}
