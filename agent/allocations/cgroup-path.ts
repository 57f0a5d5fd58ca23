import { placesOfText, type RuntimeName } from './place.js';
import { RUNTIMES } from './runtimes/index.js';

export interface ParsedCgroup {
  runtime: RuntimeName | 'none';
  id: string | null;
  task: string | null;
}

/** Any service, but not the manager of a user's login sessions. */
const isService = (unit: string): boolean => unit.endsWith('.service') && !/^user@\d+\./.test(unit);

/** What a cgroup path or the text of /proc/PID/cgroup says. When runtimes nest, the innermost wins. */
export function parseCgroupText(text: string): ParsedCgroup {
  const place = placesOfText(text, { runtimes: RUNTIMES, isChosenUnit: isService }).findLast(({ annex }) => !annex);
  if (!place) return { runtime: 'none', id: null, task: null };
  if (place.anonymous) return { runtime: place.runtime, id: null, task: null };
  return { runtime: place.runtime, id: place.id, task: place.task ?? null };
}
