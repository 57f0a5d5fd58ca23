import { expect, test } from '@jest/globals';
import { isIdle } from './idleness.js';

test.each([
  [{ usedCores: 0.01, busyDevices: 0 }, true],
  [{ usedCores: 0.5, busyDevices: 0 }, false],
  [{ usedCores: 0.01, busyDevices: 1 }, false],
  [{ busyDevices: 0 }, false],
  [{ usedCores: 0.01, busyDevices: 0, unmeasuredAllocationCount: 1 }, false],
])('a group that uses %j is idle: %s', (use, idle) => expect(isIdle(use)).toBe(idle));
