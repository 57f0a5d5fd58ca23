import { execFileSync } from 'node:child_process';
import { cpus, totalmem } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ensureRedisServer } from '../cli/local/fetch-redis.js';
import { oneOf } from '../common/errors.js';
import { PACKAGE_ROOT } from '../common/package-info.js';
import { createProgram, runProgram } from '../common/program.js';
import { formatBytes } from '../common/units.js';
import { agentCost } from './agent.js';
import { anyAge } from './any-age.js';
import { backlogHour, scaling } from './backlog.js';
import { cluster } from './cluster.js';
import { nomadTotals } from './nomad.js';
import { nomadProgram, peerVersion } from './peers.js';
import { monitorDay, totals } from './queries.js';
import { realRate } from './real-rate.js';
import { reportCost } from './report-cost.js';
import { formatResults, type Result, say } from './results.js';
import { sizes, sizing } from './sizes.js';

interface Options {
  nodes?: number;
  cycles?: number;
  jobs?: number;
  cache?: string;
}

interface Section {
  run(nodes: number | undefined, options: Options): Promise<Result[]>;
  /** It needs cgroups of its own, and so root. This fetches what it needs first: the box has no network. */
  beforeBox?: () => unknown;
}

const SECTIONS: Record<string, Section> = {
  agent: { run: agentCost },
  nomad: { run: nomadTotals, beforeBox: nomadProgram },
  'report-cost': { run: (nodes, { cycles }) => reportCost(nodes, cycles) },
  backlog: { run: backlogHour },
  totals: { run: totals },
  monitor: { run: monitorDay },
  scaling: { run: scaling },
  'real-rate': { run: realRate },
  cluster: { run: cluster },
  'any-age': { run: (_nodes, { jobs, cache }) => anyAge(jobs, cache) },
  sizes: { run: sizes },
  sizing: { run: sizing },
};

async function describeMachine(): Promise<string> {
  const redis = execFileSync(await ensureRedisServer(undefined, say), ['--version'], { encoding: 'utf8' });
  const peers = (['prometheus-node-exporter', 'victoria-metrics'] as const).map(peerVersion);
  const hardware = `${cpus().length} x ${cpus()[0]?.model}, ${formatBytes(totalmem())}`;
  return `${hardware}; Node ${process.version}, Redis ${/v=(\S+)/.exec(redis)?.[1]}, ${peers.join(', ')}`;
}

const program = createProgram('bench', 'Measures Poolstat and its peers side by side')
  .argument('[SECTION...]', `${Object.keys(SECTIONS).join(', ')} (default: all)`)
  .option(
    '--nodes <N>',
    'a smaller fleet for report-cost, backlog, monitor, real-rate and cluster, while tuning',
    Number,
  )
  .option('--cycles <N>', 'fewer cycles of compaction for report-cost, while tuning', Number)
  .option('--jobs <N>', 'a smaller store for any-age, while tuning', Number)
  .option('--cache <FOLDER>', "keeps any-age's stores there, for a later run within a day")
  .action(async (names: string[], options: Options) => {
    const chosen =
      names.length > 0 ? names.map((name) => oneOf('a section', name, Object.keys(SECTIONS))) : Object.keys(SECTIONS);
    const inBox = process.env.POOLSTAT_TEST_BOX !== undefined;
    if (!inBox) console.log(`${await describeMachine()}\n`);
    for (const name of chosen) {
      const section = SECTIONS[name]!;
      if (!section.beforeBox || inBox) {
        console.log(formatResults(await section.run(options.nodes, options)));
      } else if (process.getuid?.() === 0) {
        section.beforeBox();
        const again = ['timeout', '600', process.execPath, fileURLToPath(import.meta.url), name];
        execFileSync(join(PACKAGE_ROOT, 'test/support/box'), again, { stdio: 'inherit' });
      } else {
        say(`skipping ${name}: it needs root, for cgroups of its own\n`);
      }
    }
  });
await runProgram(program);
