import { printable } from '../../common/output.js';
import { SECOND_MS } from '../../common/units.js';

export interface Progress {
  update(text: string): void;
  /** Removes the line. */
  clear(): void;
}

/** One line on standard error, rewritten in a terminal. Elsewhere a long task writes a line every few seconds. */
export function startProgress(): Progress {
  const inPlace = process.stderr.isTTY && process.env.TERM !== 'dumb';
  const everyMs = inPlace ? 100 : 5 * SECOND_MS;
  let dueMs = performance.now() + (inPlace ? 0 : everyMs);
  return {
    update(text) {
      if (performance.now() < dueMs) return;
      dueMs = performance.now() + everyMs;
      process.stderr.write(inPlace ? `\r\x1b[2K${printable(text)}` : `${printable(text)}\n`);
    },
    clear() {
      if (inPlace) process.stderr.write('\r\x1b[2K');
    },
  };
}
