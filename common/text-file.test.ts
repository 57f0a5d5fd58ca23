import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { temporaryDir } from '../test/support/cleanup.js';
import { readTextFile } from './text-file.js';

function read(content: string | Buffer, options?) {
  const path = join(temporaryDir(), 'file');
  writeFileSync(path, content);
  return readTextFile(path, 'test file', options);
}

const TEXT = 'pool: 训练\nowner: é\n';

test.each([
  ['UTF-8', TEXT],
  ['UTF-8 with a byte-order mark and CRLF', `\ufeff${TEXT.replaceAll('\n', '\r\n')}`],
  ['little-endian UTF-16', Buffer.from(`\ufeff${TEXT}`, 'utf16le')],
  ['big-endian UTF-16', Buffer.from(`\ufeff${TEXT}`, 'utf16le').swap16()],
])('%s opens', (_how, content) => expect(read(content)).toBe(TEXT));

test.each([
  ['Latin-1', Buffer.from('owner: é', 'latin1')],
  ['UTF-16 with no byte-order mark', Buffer.from('pool: a', 'utf16le')],
  ['UTF-16 that is cut short', Buffer.from('\ufeffpool: a', 'utf16le').subarray(0, -1)],
  ['a gzip file', Buffer.from('1f8b0800000000000003', 'hex')],
])('%s is refused', (_what, content) => expect(() => read(content)).toThrow(/test file .* save it as UTF-8/));

test('a replacement character that the file itself holds is text', () => expect(read('\ufffd')).toBe('\ufffd'));

test("a stray byte in a tool's output costs one character", () => {
  expect(read(Buffer.from('café 9', 'latin1'), { allowStrayBytes: true })).toBe('caf\ufffd 9');
});
