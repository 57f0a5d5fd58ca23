import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { pack } from './packing.js';
import { readRows, readTallyRows, RowNames } from './tally-rows.js';

const ofWidth = (bits: number) => fc.integer({ min: -(2 ** bits), max: 2 ** bits });
const amount = fc.oneof(...[5, 8, 16, 32, 52].map(ofWidth), fc.double({ min: 0.1, max: 0.9, noNaN: true }));
const name = fc.string({ unit: 'grapheme', maxLength: 120, size: 'max' }).map((text) => JSON.stringify([text]));
const rows = fc.dictionary(name, fc.array(amount, { maxLength: 20, size: 'max' }), { maxKeys: 20, size: 'max' });

test('rows are read as the library wrote them', () => {
  const names = new RowNames();
  const holds = (given, timeMs) => {
    expect(readRows(pack(given), names)).toEqual(Object.entries(given));
    expect(readTallyRows(pack([timeMs, given]), names)).toEqual(Object.entries(given));
  };
  fc.assert(fc.property(rows, ofWidth(45), holds), { seed: 1, numRuns: 200 });
});

test('a tally that is cut short is refused', () => {
  expect(() => readRows(pack({ a: [1, 2, 3] }).subarray(0, -1), new RowNames())).toThrow('damaged');
});

test('names that differ in one byte, wherever it is, stay apart', () => {
  const names = new RowNames();
  for (let length = 1; length <= 13; length++) {
    const all = Array.from({ length: length + 1 }, (_, at) =>
      ('a'.repeat(at) + 'b').padEnd(length, 'a').slice(0, length),
    );
    const given = Object.fromEntries(all.map((one, at) => [one, [at]]));
    for (let round = 0; round < 2; round++) expect(readRows(pack(given), names)).toEqual(Object.entries(given));
  }
});
