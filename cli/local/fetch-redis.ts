import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { errnoOf, messageOf, PoolstatError } from '../../common/errors.js';
import { cachedRedisPath, findRedisServer, INSTALL_REDIS_ADVICE, redisServerFault } from '../../common/redis-binary.js';
import { MINUTE_MS } from '../../common/units.js';

interface Fetched {
  program: string;
  libraryFolders?: string[];
}

/** A way to get Redis without root. It may fill the empty folder that it is given. */
interface Supplier {
  name: string;
  fetch(folder: string): Promise<Fetched>;
}

const SUPPLIERS: Supplier[] = [
  { name: 'apt', fetch: fromApt },
  ...['micromamba', 'mamba', 'conda'].map((name) => ({
    name,
    fetch: (folder: string) => fromCondaForge(name, folder),
  })),
  { name: 'Homebrew', fetch: fromHomebrew },
];

/** The path of a Redis server. If none is installed, this says so and fetches one into the user's cache. */
export async function ensureRedisServer(
  explicitPath: string | undefined,
  say: (line: string) => void,
): Promise<string> {
  const installed = await findRedisServer(explicitPath);
  if (installed) return installed;

  const launcher = cachedRedisPath();
  say(`Redis 7 or later is not installed. Fetching it into ${dirname(launcher)}; this needs no root.`);
  const failures: string[] = [];
  for (const supplier of SUPPLIERS) {
    try {
      await install(supplier, launcher);
      say(`Fetched Redis with ${supplier.name}.`);
      return launcher;
    } catch (error) {
      if (!isMissingProgram(error)) failures.push(`${supplier.name}: ${lastLineOf(error)}`);
    }
  }
  const why = failures.join('; ') || 'there is no apt, conda or Homebrew here';
  throw new PoolstatError('precondition', `cannot fetch Redis (${why}); ${INSTALL_REDIS_ADVICE}`);
}

/** Each attempt has its own folder and the launcher appears at once, so two runs can fetch at the same time. */
async function install(supplier: Supplier, launcher: string): Promise<void> {
  mkdirSync(dirname(launcher), { recursive: true });
  const folder = mkdtempSync(join(dirname(launcher), 'package-'));
  try {
    const { program, libraryFolders } = await supplier.fetch(folder);
    const libraries = libraryFolders ? `LD_LIBRARY_PATH=${shellQuote(libraryFolders.join(':'))} ` : '';
    const draft = join(folder, 'launcher');
    writeFileSync(draft, `#!/bin/sh\n${libraries}exec ${shellQuote(program)} "$@"\n`, { mode: 0o755 });
    const fault = await redisServerFault(draft);
    if (fault) throw new Error(fault);
    renameSync(draft, launcher);
  } catch (error) {
    rmSync(folder, { recursive: true, force: true });
    throw error;
  }
}

async function fromApt(folder: string): Promise<Fetched> {
  const work = join(folder, 'apt');
  mkdirSync(join(work, 'lists', 'partial'), { recursive: true });
  const download = async (options: string[]): Promise<void> => {
    const plan = await run('apt-get', [...options, '--simulate', '--no-install-recommends', 'install', 'redis-server']);
    const missingLibraries = plan.match(/(?<=^Inst )lib\S+/gm) ?? [];
    await run('apt-get', [...options, 'download', 'redis-server', 'redis-tools', ...missingLibraries], work);
  };
  try {
    await download([]);
  } catch (error) {
    if (isMissingProgram(error)) throw error;
    // The machine's package lists are missing or stale, and only root may refresh them: use lists of our own.
    const ownLists = ['-o', `Dir::State::Lists=${join(work, 'lists')}`, '-o', `Dir::Cache=${work}`];
    await run('apt-get', [...ownLists, 'update']);
    await download(ownLists);
  }
  for (const file of readdirSync(work).filter((name) => name.endsWith('.deb'))) {
    await run('dpkg', ['--extract', join(work, file), folder]);
  }
  rmSync(work, { recursive: true });
  const libraries = readdirSync(folder, { recursive: true, encoding: 'utf8' }).filter((path) => /\.so\b/.test(path));
  const libraryFolders = [...new Set(libraries.map((path) => join(folder, dirname(path))))];
  return {
    program: join(folder, 'usr', 'bin', 'redis-server'),
    libraryFolders: libraryFolders.length > 0 ? libraryFolders : undefined,
  };
}

async function fromCondaForge(tool: string, folder: string): Promise<Fetched> {
  const prefix = join(folder, 'env');
  await run(tool, ['create', '--yes', '--prefix', prefix, '--override-channels', '-c', 'conda-forge', 'redis-server']);
  return { program: join(prefix, 'bin', 'redis-server') };
}

async function fromHomebrew(): Promise<Fetched> {
  await run('brew', ['install', 'redis']);
  return { program: join((await run('brew', ['--prefix', 'redis'])).trim(), 'bin', 'redis-server') };
}

async function run(program: string, args: string[], cwd?: string): Promise<string> {
  const env = { ...process.env, LC_ALL: 'C' };
  return (await promisify(execFile)(program, args, { cwd, env, timeout: 5 * MINUTE_MS, maxBuffer: 2 ** 26 })).stdout;
}

function isMissingProgram(error: unknown): boolean {
  return errnoOf(error) === 'ENOENT' && messageOf(error).startsWith('spawn ');
}

function lastLineOf(error: unknown): string {
  return messageOf(error).trim().split('\n').at(-1)!;
}

function shellQuote(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}
