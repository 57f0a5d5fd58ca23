import { ScalarType } from '@bufbuild/protobuf';
import { BinaryReader, BinaryWriter } from '@bufbuild/protobuf/wire';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { Report } from '../../proto/generated/poolstat/v1/report.js';
import { decode } from '../../proto/rpc.js';
import { BufferWriter, encodePerReport } from './buffer-writer.js';

const text = fc.oneof(
  fc.string({ maxLength: 60, size: 'max' }),
  fc.string({ unit: 'binary', maxLength: 60 }),
  fc.constantFrom('\ud800', 'Ā', 'a'.repeat(127), 'a'.repeat(128), 'é'.repeat(8192), '卡'.repeat(700_000)),
);
const long = fc.oneof(fc.maxSafeInteger(), fc.integer(), fc.constantFrom(2 ** 60, -(2 ** 60)));
const { field } = fc.letrec((tie) => ({
  field: fc.oneof(
    { maxDepth: 3 },
    fc.tuple(fc.constantFrom('uint32', 'fixed32'), fc.integer({ min: 0, max: 2 ** 32 - 1 })),
    fc.tuple(fc.constantFrom('int32', 'sint32', 'sfixed32'), fc.integer()),
    fc.tuple(fc.constantFrom('uint64', 'fixed64'), long.map(Math.abs)),
    fc.tuple(fc.constant('float'), fc.float({ noNaN: true })),
    fc.tuple(fc.constantFrom('int64', 'sint64', 'sfixed64'), long),
    fc.tuple(fc.constant('bool'), fc.boolean()),
    fc.tuple(fc.constant('double'), fc.double({ noNaN: true })),
    fc.tuple(fc.constant('string'), text),
    fc.tuple(fc.constant('bytes'), fc.uint8Array({ maxLength: 300, size: 'max' })),
    fc.tuple(fc.constant('message'), fc.array(tie('field'), { maxLength: 6 })),
  ),
}));

function write(writer, fields) {
  for (const [type, value] of fields) {
    if (type === 'message') write(writer.fork(), value).join();
    else writer[type](value);
  }
  return writer;
}

test("it writes the same bytes as the library's writer, message after message", () => {
  const writer = new BufferWriter();
  const sameBytes = (fields) => write(writer, fields).finish().equals(write(new BinaryWriter(), fields).finish());
  fc.assert(fc.property(fc.array(field), sameBytes), { seed: 1, numRuns: 300 });
});

test('every scalar type of protobuf is read back as it was written', () => {
  const values = {
    ...{ double: -0.1, float: 1.5, bool: true, string: '卡', bytes: Uint8Array.of(0, 255) },
    ...{ int32: -1, uint32: 2 ** 32 - 1, sint32: -2, fixed32: 3, sfixed32: -4 },
    ...{ int64: -5, uint64: 2 ** 63, sint64: -6, fixed64: 7, sfixed64: -8 },
  };
  const types = Object.values(ScalarType).filter((name) => typeof name === 'string');
  expect(Object.keys(values).sort()).toEqual(types.map((name) => name.toLowerCase()).sort());
  const reader = new BinaryReader(Uint8Array.from(write(new BufferWriter(), Object.entries(values)).finish()));
  for (const [type, value] of Object.entries(values)) {
    expect([type, reader[type]()]).toEqual([type, type.endsWith('64') ? BigInt(value as number) : value]);
  }
});

test.each([
  ['uint32', -1],
  ['uint32', 1.5],
  ['uint32', NaN],
  ['int64', 0.5],
  ['int64', 2 ** 63],
  ['sint64', Infinity],
  ['int32', 2 ** 31],
  ['uint64', -1],
])('it refuses the %s %d', (type, value) => {
  expect(() => new BufferWriter()[type](value)).toThrow(/^invalid /);
});

test('a message that fails leaves nothing in the next', () => {
  expect(() => encodePerReport(Report, Report.create({ fromMs: 1, toMs: 0.5 }))).toThrow();
  expect(decode(Report, encodePerReport(Report, Report.create({ toMs: 2 })))).toEqual(Report.create({ toMs: 2 }));
});
