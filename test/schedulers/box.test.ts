import { accessSync, constants, readFileSync } from 'node:fs';
import { totalmem } from 'node:os';
import { expect, test } from '@jest/globals';
import { inBox } from './systems/box.js';

const figureIn = (path: string, label: string) =>
  new RegExp(`^${label}\\s+(\\w+)`, 'm').exec(readFileSync(path, 'utf8'))[1];

inBox(import.meta.url, [], () => {
  test.each([
    '/proc/sys/kernel/panic',
    '/proc/sys/kernel/keys/root_maxkeys',
    '/proc/sys/vm/overcommit_memory',
    '/sys/kernel/mm',
  ])("%s, which is the whole machine's, is read-only", (path) => {
    expect(() => accessSync(path, constants.W_OK)).toThrow(/EROFS/);
  });

  test('no program can load a module or set the clock', () => {
    const [SYS_MODULE, SYS_TIME] = [1n << 16n, 1n << 25n];
    expect(BigInt(`0x${figureIn('/proc/self/status', 'CapBnd:')}`) & (SYS_MODULE | SYS_TIME)).toBe(0n);
  });

  test('half of the memory is the limit', () => {
    const limitBytes = Number(figureIn('/sys/fs/cgroup/memory/memory.stat', 'hierarchical_memory_limit'));
    expect(limitBytes).toBeLessThanOrEqual(totalmem() / 2);
  });
});
