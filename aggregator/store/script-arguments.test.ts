import { decode } from '@msgpack/msgpack';
import { expect, test } from '@jest/globals';
import { withPacked } from './script-arguments.js';

const unpacked = (items) => withPacked(items, async (packed) => decode(packed));

test('every item is a text, and a long Buffer that comes again is the position of the first', async () => {
  const long = 'x'.repeat(300);
  const [report, equal] = [Buffer.from(long), Buffer.from(long)];
  expect(await unpacked(['é', 12, report, '', equal, report])).toEqual(['é', '12', long, '', long, 3]);
});

test('bytes in parts are one text', async () => {
  const parts = [Buffer.from('ab'), Buffer.from('c'.repeat(300))];
  expect(await unpacked([parts, 'd', parts])).toEqual([`ab${'c'.repeat(300)}`, 'd', 1]);
});

test('a list stays whole while it is being sent, and for good after a failure', async () => {
  let failed;
  const failing = withPacked(['first'], async (packed) => {
    await unpacked(['second']);
    failed = packed;
    throw new Error('timed out');
  });
  await expect(failing).rejects.toThrow('timed out');
  await Promise.all(['a', 'b', 'c'.repeat(100_000)].map((text) => unpacked([text])));
  expect(decode(failed)).toEqual(['first']);
});
