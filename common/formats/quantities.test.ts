import { expect, test } from '@jest/globals';
import { formatDuration, GIB, KIB } from '../units.js';
import { PLAIN_FORMATS } from './quantities.js';

test.each([
  ['bytes', GIB - 1, '1.0 GiB'],
  ['bytes', KIB - 0.2, '1.0 KiB'],
  ['bytes', 1023.46 * KIB, '1.0 MiB'],
  ['bytes', 1023.4 * GIB, '1023 GiB'],
  ['bytes', 9.99 * GIB, '10 GiB'],
  ['bytesPerSecond', 1024 * GIB - 1, '1.0 TiB/s'],
  ['seconds', 0.000_999_9, '1ms'],
  ['seconds', 0.9999, '1s'],
  ['seconds', 59.99, '1m'],
  ['seconds', 0.999, '999ms'],
  ['percent', 9.97, '10%'],
])('rounding carries into the next unit: %s %d is %s', (unit, amount, text) => {
  expect(PLAIN_FORMATS[unit](amount)).toBe(text);
});

test('so it does in a duration', () => {
  expect([999.4, 999.6, 59_900, 3_599_900].map((ms) => formatDuration(ms))).toEqual(['999ms', '1s', '1m', '1h']);
});
