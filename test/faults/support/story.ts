import { setTimeout as sleep } from 'node:timers/promises';
import { chance, mixText } from '../../../simulator/random.js';
import type { ScriptedAgent } from './agent-process.js';
import { PATIENCE_MS } from './patience.js';
import type { Site } from './site.js';

export const SEED = Number(process.env.POOLSTAT_TEST_SEED ?? 1);
if (!Number.isInteger(SEED)) throw new Error('POOLSTAT_TEST_SEED must be a whole number');

/** What all stories share. */
export interface World {
  /** The undisturbed store, and the agent process that feeds it. */
  calm: Site;
  calmAgent: ScriptedAgent;
  /** For stories that disturb only agents and their links. */
  shared: Site;
}

/** Faults that strike one fleet in turn. Stories run side by side. */
export interface Story<Rig> {
  name: string;
  setUp(world: World): Promise<Rig>;
  faults: Record<string, (rig: Rig) => Promise<void>>;
}

export const defineStory = <Rig>(story: Story<Rig>) => story;

/** Gives whole numbers from `least` to `most`, fixed by the seed and the name. */
export function dice(name: string): (least: number, most: number) => number {
  let throws = 0;
  return (least, most) => least + Math.floor(chance(mixText(SEED, name), throws++) * (most - least + 1));
}

/** Gives up on something that may never settle, such as a trap that is not sprung. */
export function within<T>(what: string, promise: Promise<T>): Promise<T> {
  const late = sleep(2 * PATIENCE_MS, undefined, { ref: false }).then(() =>
    Promise.reject(new Error(`timed out: ${what}`)),
  );
  return Promise.race([promise, late]);
}

/** As `waitFor`, but it asks less often the longer it waits, so that a dozen stories' polling cannot starve a slow machine. */
export async function until<T>(what: string, check: () => T | Promise<T>): Promise<T> {
  for (const startMs = performance.now(); ;) {
    const askedMs = performance.now();
    let failure: unknown;
    try {
      const result = await check();
      if (result) return result;
    } catch (error) {
      failure = error;
    }
    const nowMs = performance.now();
    if (nowMs - startMs > PATIENCE_MS) throw new Error(`timed out waiting for ${what}: ${failure ?? 'not so yet'}`);
    await sleep(Math.min(2000, 50 + (nowMs - startMs) / 3 + 2 * (nowMs - askedMs)));
  }
}
