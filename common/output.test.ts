import { expect, test } from '@jest/globals';
import { formatCsv, formatJson } from './output.js';

test('CSV text cannot become a formula, while negative numbers stay numbers', () => {
  expect(formatCsv([['=1+1', ' @x', -1, undefined, 'a,"b"', 'x;=y']])).toBe(`'=1+1,' @x,-1,,"a,""b""","x;=y"\n`);
});

test('JSON spells unknown as null', () => {
  expect(formatJson({ a: undefined, b: 0, c: '\u009b' }, 0)).toBe('{"a":null,"b":0,"c":"\\u009b"}\n');
});
