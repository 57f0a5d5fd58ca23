import { randomBytes } from 'node:crypto';
import { runCommand } from '../../../../../common/clients/command.js';
import { errnoOf, messageOf, PoolstatError } from '../../../../../common/errors.js';
import { formatBytes, MIB } from '../../../../../common/units.js';
import type { Source } from '../source.js';
import { parseSdiag } from './sdiag.js';
import { parseSqueue, SQUEUE_FIELDS } from './squeue.js';

const MAX_OUTPUT_BYTES = 32 * MIB;

/** Runs squeue, and the sdiag and scontrol that lie beside it. */
export function slurmSource(squeue: string, slurmConf: string | undefined): Source {
  const env = {
    // SQUEUE_USERS and the like would hide jobs.
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('SQUEUE_'))),
    ...(slurmConf && { SLURM_CONF: slurmConf }),
    SLURM_TIME_FORMAT: '%s',
    SLURM_BITSTR_LEN: '0',
  };
  const beside = (program: string): string => squeue.replace(/[^/]*$/, program);

  async function run(program: string, args: string[], signal: AbortSignal, mayFail: boolean = false): Promise<string> {
    const { error, stdout, stderr } = await runCommand(program, args, {
      env,
      signal,
      maxOutputBytes: MAX_OUTPUT_BYTES,
    });
    if (!error || mayFail) return stdout;
    if (errnoOf(error) === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER') {
      throw new PoolstatError('limit', `${program} printed more than ${formatBytes(MAX_OUTPUT_BYTES)}`);
    }
    const said = stderr.trim().split('\n').at(-1) || errnoOf(error) || messageOf(error).split(' ', 2).join(' ');
    throw new PoolstatError('unavailable', `${program} failed: ${said === 'ENOENT' ? 'no such program' : said}`);
  }

  return {
    name: squeue,
    listsObjects: true,
    isScheduler: true,
    async read(signal) {
      // Names are printed unescaped, so the separator is one that their owners cannot know.
      const separator = `|${randomBytes(4).toString('hex')}`;
      const format = SQUEUE_FIELDS.map((field) => `${field}:${separator}`).join();
      const [jobs, totals, ping] = await Promise.all([
        run(squeue, ['--all', '--noheader', '--states=all', `--Format=${format}`], signal),
        run(beside('sdiag'), [], signal),
        // It fails when a backup is down, and can take long to find that out.
        run(beside('scontrol'), ['ping'], AbortSignal.any([signal, AbortSignal.timeout(3000)]), true),
      ]);
      const up = Array.from(ping.matchAll(/ at (\S+) is UP/g), ([, host]) => host!);
      return {
        kind: 'slurm',
        instances: Math.max(1, up.length),
        leader: up[0],
        measures: ['job'],
        ...parseSdiag(totals),
        ...parseSqueue(jobs, separator),
      };
    },
  };
}
