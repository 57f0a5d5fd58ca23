import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from '../../common/log.js';
import type { Task } from '../core/context.js';
import { toPoolstatError } from '../store/errors.js';

/** Runs each task in a loop of its own, so that a slow one holds up no other. Returns what stops them. */
export function startTasks(tasks: Task[], log: Logger): () => Promise<void> {
  const stopping = new AbortController();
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
      const pauseMs = lastFailure ? Math.min(task.intervalMs, 5000) : task.intervalMs;
      await sleep(pauseMs, undefined, { signal }).catch(() => undefined);
    }
  });
  return async () => {
    stopping.abort();
    await Promise.all(loops);
  };
}
