import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { LinkSample } from './generated/poolstat/v1/report.js';
import { decode, encode } from './rpc.js';

test("it reads the same texts and integers as the library's reader, message after message", () => {
  const text = fc.oneof(fc.string({ maxLength: 20 }), fc.string({ unit: 'grapheme' }), fc.constantFrom('up', 'é'));
  const integer = fc.oneof(fc.maxSafeInteger(), fc.nat(), fc.constantFrom(0, 127, 128, 2 ** 49 - 1, 2 ** 49));
  fc.assert(
    fc.property(fc.record({ id: text, kind: text, errors: integer, downs: integer }), (fields) => {
      const bytes = encode(LinkSample, LinkSample.create(fields));
      expect(decode(LinkSample, bytes)).toEqual(LinkSample.decode(bytes));
    }),
    { seed: 1, numRuns: 2000 },
  );
});

test('words with one hash stay apart', () => {
  const ids = ['Aa', 'BB', 'Aa'];
  expect(ids.map((id) => decode(LinkSample, encode(LinkSample, LinkSample.create({ id }))).id)).toEqual(ids);
});

test('an integer that is cut short or too large is refused', () => {
  const bytesOf = (errors: number): Buffer => encode(LinkSample, LinkSample.create({ errors }));
  expect(() => decode(LinkSample, bytesOf(2 ** 20).subarray(0, -1))).toThrow('premature EOF');
  expect(() => decode(LinkSample, bytesOf(2 ** 60))).toThrow('MAX_SAFE_INTEGER');
});
