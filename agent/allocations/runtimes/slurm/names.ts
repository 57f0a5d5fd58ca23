import { parseRanges } from '../../../host/kernel-files.js';

const MAX_NAMES = 65_536;

/** The names of a list such as "gpu[01-03,7],login". */
export function expandNames(list: string): string[] {
  const names: string[] = [];
  const expand = (item: string): void => {
    const [, before, ranges, after] = /^([^[]*)\[([^\]]*)\](.*)$/.exec(item) ?? [];
    if (ranges === undefined) return void names.push(item);
    for (const range of ranges.split(',')) {
      for (const number of parseRanges(range)) {
        if (names.length >= MAX_NAMES) return;
        expand(before + String(number).padStart(range.split('-')[0]!.length, '0') + after);
      }
    }
  };
  for (const item of list.match(/(?:[^,[]|\[[^\]]*\])+/g) ?? []) expand(item);
  return names;
}
