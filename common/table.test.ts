import { expect, test } from '@jest/globals';
import { formatTable } from './table.js';

test('a table aligns wide characters, shows unknown as a dash and defuses escapes', () => {
  const rows = [
    ['训练', 0],
    ['a', undefined],
    ['b', '\x1b[2J\n'],
  ];
  expect(formatTable(rows)).toBe('训练  0\na     -\nb     \\u001b[2J\\u000a\n');
});

test.each([
  ['a family emoji', '👨‍👩‍👧', 2],
  ['a flag', '🇨🇳', 2],
  ['full-width currency', '￥100', 5],
  ['a combining accent', 'e\u0301', 1],
])('%s is as wide as a terminal draws it', (_what, name, columns) => {
  const table = formatTable([
    [name, 'x'],
    ['12345', 'x'],
  ]);
  expect(table).toBe(`${name}${' '.repeat(7 - columns)}x\n12345  x\n`);
});
