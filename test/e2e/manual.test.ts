import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { expect, test } from '@jest/globals';
import { agentSettings } from '../../agent/settings.js';
import { aggregatorSettings } from '../../aggregator/core/settings/index.js';
import { PACKAGE_ROOT, VERSION } from '../../common/package-info.js';
import { flagName } from '../../common/settings.js';

const DOCS = readdirSync(join(PACKAGE_ROOT, 'docs')).flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : []));
const read = (path: string) => readFileSync(resolve(PACKAGE_ROOT, path), 'utf8');
const withoutCodeBlocks = (text: string) => text.replace(/^ *```[^]*?^ *```$/gm, '');

/** As GitHub makes them from the headings. */
function anchorsOf(path: string): string[] {
  const headings = withoutCodeBlocks(read(path)).match(/(?<=^#+ ).*/gm);
  return headings.map((heading) =>
    heading
      .toLowerCase()
      .replaceAll(' ', '-')
      .replace(/[^\w-]/g, ''),
  );
}

test('every link of the manual leads to a file, and to a heading in it', () => {
  const links = ['README.md', 'CONTRIBUTING.md', 'CHANGELOG.md', ...DOCS].flatMap((page) =>
    (withoutCodeBlocks(read(page)).match(/(?<=\]\()(?!https?:)[^)]+/g) ?? []).map((link) => [page, link]),
  );
  const dead = links.filter(([page, link]) => {
    const [file, anchor] = link.split('#');
    const target = file ? resolve(PACKAGE_ROOT, dirname(page), file) : resolve(PACKAGE_ROOT, page);
    return !existsSync(target) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
  });
  expect(links.length).toBeGreaterThan(DOCS.length);
  expect(dead).toEqual([]);
});

test('the README lists every page', () => {
  expect(DOCS.filter((page) => !read('README.md').includes(`](${page})`))).toEqual([]);
});

test("the manual names each of the daemons' settings", () => {
  const words = new Set(DOCS.flatMap((page) => read(page).match(/[\w-]+/g)));
  const flags = [agentSettings, aggregatorSettings].flatMap((settings) =>
    Object.entries(settings).map(([key, setting]) => flagName(key, setting)),
  );
  expect(flags.filter((flag) => !words.has(`--${flag}`) && !words.has(flag))).toEqual([]);
});

test('the changelog, and the examples of installing, have this version', () => {
  expect(read('CHANGELOG.md')).toContain(`\n## ${VERSION}\n`);
  const named = ['docs/install.md', 'docs/kubernetes.md'].flatMap((page) =>
    read(page).match(/(?<=poolstat[-:])\d+\.\d+\.\d+/g),
  );
  expect([...new Set(named)]).toEqual([VERSION]);
});
