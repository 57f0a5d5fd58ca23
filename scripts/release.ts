import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { closeSync, mkdirSync, mkdtempSync, openSync, readFileSync, readSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { errnoOf, invalid } from '../common/errors.js';
import { isSystemLibrary, librariesOf } from '../common/install/node.js';
import { copyPackage } from '../common/install/package.js';
import { PACKAGE_ROOT, VERSION } from '../common/package-info.js';
import { createProgram, runProgram } from '../common/program.js';

const ELF_MAGIC = '\x7fELF';
const ELF_MACHINE_OFFSET = 18;
const ARCHITECTURES = new Map([
  [62, 'x64'],
  [183, 'arm64'],
]);

/** From the header, since a binary for the other architecture cannot be run here. */
function architectureOf(path: string): string {
  const header = Buffer.alloc(ELF_MACHINE_OFFSET + 2);
  try {
    const file = openSync(path, 'r');
    readSync(file, header);
    closeSync(file);
  } catch (error) {
    throw invalid(`--node: cannot read ${path} (${errnoOf(error)}); give the bin/node of a Node.js download`);
  }
  const architecture = ARCHITECTURES.get(header.readUInt16LE(ELF_MACHINE_OFFSET));
  if (header.toString('latin1').startsWith(ELF_MAGIC) && architecture) return architecture;
  throw invalid(`--node: ${path} is not a Linux program for x64 or arm64`);
}

const program = createProgram('release', 'Makes a tarball that installs on a host with no network')
  .option('--node <PATH>', 'bundle this Node binary, for hosts that have none')
  .option('--output <DIR>', 'where to put the tarball', join(PACKAGE_ROOT, 'release'))
  .action(({ node, output }: { node?: string; output: string }) => {
    const name = `poolstat-${VERSION}`;
    const tarball = resolve(output, `${name}${node ? `-linux-${architectureOf(node)}` : ''}.tar.gz`);
    if (node && librariesOf(node).some((path) => isSystemLibrary(path) && basename(path).startsWith('libnode'))) {
      throw invalid(`--node: ${node} needs this system's libnode; give the bin/node of a Node.js download`);
    }
    const stage = mkdtempSync(join(tmpdir(), 'poolstat-release-'));
    try {
      copyPackage(join(stage, name), node);
      execFileSync('chmod', ['-R', 'u=rwX,go=rX', join(stage, name)]);
      mkdirSync(output, { recursive: true });
      execFileSync('tar', ['--owner=0', '--group=0', '--numeric-owner', '-czf', tarball, '-C', stage, name]);
    } finally {
      rmSync(stage, { recursive: true, force: true });
    }
    const digest = createHash('sha256').update(readFileSync(tarball)).digest('hex');
    writeFileSync(`${tarball}.sha256`, `${digest}  ${basename(tarball)}\n`);
    process.stdout.write(`${tarball}\n`);
  });
await runProgram(program);
