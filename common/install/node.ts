import { spawnSync } from 'node:child_process';
import { chmodSync, copyFileSync, mkdirSync } from 'node:fs';
import { basename, join } from 'node:path';

const SYSTEM_LIBRARY = /^(\/usr)?\/lib(64)?\//;

/** The paths of the shared libraries that a program loads. None is known of one for another architecture. */
export function librariesOf(program: string): string[] {
  const { stdout } = spawnSync('ldd', [program], { encoding: 'utf8' });
  return [...(stdout ?? '').matchAll(/ => (\/.*) \(0x/g)].map((match) => match[1]!);
}

export function isSystemLibrary(path: string): boolean {
  return SYSTEM_LIBRARY.test(path);
}

/** Copies a Node into bin/. One such as conda's is mostly shared libraries, which it looks for in lib/ beside that. */
export function copyNode(node: string, destination: string): void {
  copyFileSync(node, join(destination, 'bin/node'));
  chmodSync(join(destination, 'bin/node'), 0o755);
  for (const library of librariesOf(node).filter((path) => !isSystemLibrary(path))) {
    mkdirSync(join(destination, 'lib'), { recursive: true });
    copyFileSync(library, join(destination, 'lib', basename(library)));
  }
}
