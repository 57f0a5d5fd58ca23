import { dirname, isAbsolute, join } from 'node:path';
import { messageOf } from '../../../../common/errors.js';
import { hostPath, readHostFile, readVariables } from '../../host-files.js';
import type { RuntimeHost } from '../runtime.js';
import { expandNames } from './names.js';
import { parseGresCount } from './node.js';

/** One line of gres.conf. */
export interface GresLine {
  name: string;
  type: string;
  /** A file for each device. */
  files: string[];
  count: number | undefined;
}

/** What gres.conf says of this node. */
export interface GresConfig {
  autoDetect: string;
  lines: GresLine[];
  /** Why there is nothing to go by. */
  missing?: string;
}

export const PID_FILES = ['run/slurmd.pid', 'run/slurm/slurmd.pid'];
/** slurmd makes this link to its cache only when it is configless, and then reads nothing else. */
const CONFIGLESS_FOLDER = '/run/slurm/conf';
const USUAL_FOLDERS = ['/etc/slurm', '/etc/slurm-llnl', '/usr/local/etc', '/opt/slurm/etc'];
const SPOOL_FOLDERS = ['/var/spool/slurmd', '/var/spool/slurm/d', '/var/spool/slurm', '/var/lib/slurm/slurmd'];
const MAX_INCLUDE_DEPTH = 4;

/** `migMinors` is /proc/driver/nvidia-caps/mig-minors, whose lines are such as "gpu0/gi2/access 21". */
function parseGresConfig(text: string, nodeName: string, migMinors: string = ''): GresConfig {
  const instanceOf = (files: string): string => {
    const minor = /nvidia-cap(\d+)/.exec(files)?.[1];
    const [, card, instance] = new RegExp(`^gpu(\\d+)/gi(\\d+)/\\S+ ${minor}$`, 'm').exec(migMinors) ?? [];
    return card === undefined ? files : `nvidia${card}/gi${instance}`;
  };
  const lines: GresLine[] = [];
  let [forAll, forNode]: (string | undefined)[] = [];
  for (const line of text
    .replace(/#.*/g, '')
    .replace(/\\[ \t]*\r?\n/g, '')
    .split('\n')) {
    const setting = (key: string): string | undefined =>
      new RegExp(`(?:^|\\s)${key}\\s*=\\s*"?([^\\s"]+)`, 'i').exec(line)?.[1];
    if (!expandNames(setting('NodeName') ?? nodeName).includes(nodeName)) continue;
    const name = setting('Name')?.toLowerCase();
    if ((setting('NodeName') ?? name) === undefined) forAll = setting('AutoDetect') ?? forAll;
    else forNode = setting('AutoDetect') ?? forNode;
    if (name === undefined) continue;
    // These are the several files of one device, such as a MIG instance.
    const multiple = setting('MultipleFiles');
    const files = multiple ? [multiple] : expandNames(setting('Files?') ?? '');
    lines.push({
      name,
      type: setting('Type') ?? '',
      files: files.map(instanceOf),
      count: parseGresCount(setting('Count')),
    });
  }
  return { autoDetect: (forNode ?? forAll ?? 'off').toLowerCase(), lines };
}

/** The slurm.conf that the running slurmd was given, by its flag or its variable. */
async function daemonsConfig({ hostRoot, procRoot }: RuntimeHost): Promise<string | undefined> {
  for (const file of PID_FILES) {
    const pid = Number(await readHostFile(hostPath(hostRoot, file)).catch(() => undefined));
    const words = (await readHostFile(`${procRoot}/${pid}/cmdline`).catch(() => undefined))?.split('\0') ?? [];
    if (!words[0]?.includes('slurmd')) continue;
    const flagged = words.find((_, at) => words[at - 1] === '-f');
    return flagged ?? (await readVariables(procRoot, pid, /^SLURM_CONF$/)).get('SLURM_CONF');
  }
  return undefined;
}

async function readWithIncludes(hostRoot: string, path: string, depth: number = 0): Promise<string | undefined> {
  const text = await readHostFile(hostPath(hostRoot, path));
  if (text === undefined) return undefined;
  const lines: string[] = [];
  for (const line of text.split('\n')) {
    const name = /^\s*include\s+([^\s#]+)/i.exec(line)?.[1];
    const included =
      name === undefined || depth === MAX_INCLUDE_DEPTH
        ? line
        : await readWithIncludes(hostRoot, isAbsolute(name) ? name : join(dirname(path), name), depth + 1);
    if (included === undefined) throw new Error(`${path} includes ${name}, which was not found`);
    lines.push(included);
  }
  return lines.join('\n');
}

/** Looks where slurmd would, in its order. */
export async function readGresConfig(host: RuntimeHost, nodeName: string): Promise<GresConfig> {
  const none = (missing: string): GresConfig => ({ autoDetect: 'off', lines: [], missing });
  const given = [await daemonsConfig(host), host.environment.SLURM_CONF].flatMap((path) => (path ? dirname(path) : []));
  const caches = SPOOL_FOLDERS.map((folder) => `${folder}/conf-cache`);
  try {
    for (const folder of [CONFIGLESS_FOLDER, ...given, ...USUAL_FOLDERS, ...caches]) {
      const text = await readWithIncludes(host.hostRoot, join(folder, 'gres.conf'));
      if (text === undefined) continue;
      const migMinors = text.includes('nvidia-cap')
        ? await readHostFile(join(host.procRoot, 'driver/nvidia-caps/mig-minors'))
        : undefined;
      return parseGresConfig(text, nodeName, migMinors);
    }
  } catch (error) {
    return none(`gres.conf could not be read (${messageOf(error)})`);
  }
  return none("gres.conf was not found; set SLURM_CONF to slurmd's slurm.conf");
}
