import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from '../../common/log.js';
import type { Task } from '../core/context.js';
import { toPoolstatError } from '../store/errors.js';

/** Tasks that start on one beat wake this process and Redis once between them. Each rests for at least half its interval. */
function untilNextBeatMs(elapsedMs: number, intervalMs: number): number {
  return Math.round(elapsedMs / intervalMs + 1) * intervalMs - elapsedMs;
}

/** Runs each task in a loop of its own, so that a slow one holds up no other. Returns what stops them. */
export function startTasks(tasks: Task[], log: Logger): () => Promise<void> {
  const stopping = new AbortController();
  const startMs = performance.now();
  const loops = tasks.map(async (task) => {
    // Each has its own signal: Node warns about more than ten listeners on one.
    const signal = AbortSignal.any([stopping.signal]);
    let lastFailure: string | undefined;
    while (!signal.aborted) {
      try {
        await task.run(signal);
        lastFailure = undefined;
      } catch (caught) {
        const { code, message } = toPoolstatError(caught);
        const level = code === 'unavailable' || message === lastFailure || signal.aborted ? 'debug' : 'error';
        log[level]('background work failed and will be tried again', { task: task.name, error: message });
        lastFailure = message;
      }
      const intervalMs = lastFailure ? Math.min(task.intervalMs, 5000) : task.intervalMs;
      await sleep(untilNextBeatMs(performance.now() - startMs, intervalMs), undefined, { signal }).catch(
        () => undefined,
      );
    }
  });
  return async () => {
    stopping.abort();
    await Promise.all(loops);
  };
}
