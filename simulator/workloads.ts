import { DAY_MS, HOUR_MS, MINUTE_MS } from '../common/units.js';
import { chance, drift, mix } from './random.js';

export type Behaviour = 'training' | 'serving' | 'notebook' | 'batch';

/** Something that a team runs again and again. The team is its namespace, queue and resource group. */
export interface Workload {
  name: string;
  team: string;
  owner: string;
  behaviour: Behaviour;
}

function workloads(behaviour: Behaviour, entries: [name: string, owner: string][]): Workload[] {
  return entries.map(([name, owner]) => ({ name, owner, team: owner.split('-')[0]!, behaviour }));
}

export const WORKLOADS: Record<Behaviour, Workload[]> = {
  training: workloads('training', [
    ['sft-8b', 'llm-tuning'],
    ['reward-model', 'llm-tuning'],
    ['detector-train', 'vision-research'],
    ['diffusion-tune', 'vision-research'],
    ['asr-conformer', 'speech-models'],
    ['tts-vocoder', 'speech-models'],
    ['ranker-train', 'search-ranking'],
  ]),
  serving: workloads('serving', [
    ['chat-api', 'llm-serving'],
    ['embeddings', 'search-serving'],
    ['reranker', 'search-serving'],
    ['transcribe', 'speech-models'],
  ]),
  notebook: workloads('notebook', [
    ['notebook', 'vision-interns'],
    ['eval-harness', 'llm-tuning'],
  ]),
  batch: workloads('batch', [
    ['tokenize', 'llm-pretrain'],
    ['frame-extract', 'vision-research'],
    ['resample-audio', 'speech-models'],
    ['index-build', 'search-ranking'],
  ]),
};

const WARM_UP_MS = 3 * MINUTE_MS;
const CHECKPOINT_EVERY_MS = 50 * MINUTE_MS;
const CHECKPOINT_MS = 2 * MINUTE_MS;

/** How hard a job works, from 0 to 1. Allocations with one seed move together, as the ranks of a job do. */
export function loadOf(behaviour: Behaviour, seed: number, startMs: number, timeMs: number): number {
  const ageMs = timeMs - startMs;
  const wander = drift(seed, timeMs, 7 * MINUTE_MS);
  switch (behaviour) {
    case 'training':
      if (ageMs < WARM_UP_MS) return 0.02;
      if (ageMs % CHECKPOINT_EVERY_MS > CHECKPOINT_EVERY_MS - CHECKPOINT_MS) return 0.2;
      return 0.8 + 0.15 * chance(seed, 0) + 0.03 * wander;
    case 'serving':
      return 0.46 + 0.24 * Math.sin((2 * Math.PI * (timeMs - 8 * HOUR_MS)) / DAY_MS) + 0.12 * wander;
    case 'notebook':
      return drift(mix(seed, 1), timeMs, 20 * MINUTE_MS) > 0.1 ? 0.55 + 0.3 * wander : 0;
    case 'batch':
      return 0.7 + 0.25 * wander;
  }
}
