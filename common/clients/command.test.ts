import { getEventListeners } from 'node:events';
import { expect, test } from '@jest/globals';
import { runCommand } from './command.js';

test('a program that is missing leaves no listener on the signal, however often it is tried', async () => {
  const { signal } = new AbortController();
  for (let tries = 0; tries < 12; tries++) {
    const { error } = await runCommand('/no/such/scontrol', [], { signal, maxOutputBytes: 100 });
    expect(error.code).toBe('ENOENT');
  }
  expect(getEventListeners(signal, 'abort')).toEqual([]);
});

test('the signal kills a program that would run on', async () => {
  const stopping = new AbortController();
  const result = runCommand('sleep', ['600'], { signal: stopping.signal, maxOutputBytes: 100 });
  stopping.abort();
  expect((await result).error.signal).toBe('SIGKILL');
});
