import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { MIB, SECOND_MS } from '../common/units.js';

const ROOM_BYTES = 96 * MIB;
const GROWTH_PERCENT = { least: 25, most: 100 };

/**
 * Gives the heap a steady amount of room between full collections. Left alone, V8 spends 3% of a core on those however
 * little work there is, and lets a large heap grow to several times its size.
 */
export function steerHeapGrowth(): void {
  const steer = (): void => {
    const percent = Math.round((100 * ROOM_BYTES) / getHeapStatistics().used_heap_size);
    setFlagsFromString(
      `--heap-growing-percent=${Math.min(GROWTH_PERCENT.most, Math.max(GROWTH_PERCENT.least, percent))}`,
    );
  };
  steer();
  setInterval(steer, 10 * SECOND_MS).unref();
}
