import type { Command } from 'commander';
import { invalid, messageOf, oneOf } from '../../../common/errors.js';
import { counted } from '../../../common/formats/quantities.js';
import type { Zone } from '../../../common/formats/time-zone.js';
import { EXIT } from '../../../common/program.js';
import { asText, optional, toggle } from '../../../common/setting-types.js';
import { readTextFile } from '../../../common/text-file.js';
import { DAY_MS } from '../../../common/units.js';
import {
  type ComparedHours,
  type JobDifference,
  ReconcileServiceDefinition,
  type ReconcileSlurmRequest,
  type ReconcileSlurmResponse,
  type ReconcileSummary,
  type SlurmRun,
} from '../../../proto/generated/poolstat/v1/reconcile.js';
import type { Client } from '../../../client/client.js';
import { rangeOf, timeFlag, viewCommand } from '../../frame/command.js';
import { type Column, csvOf, linesOf, showNumber, tableOf, textColumn, timeColumn } from '../../render/columns.js';
import { startProgress } from '../../render/progress.js';
import type { View } from '../../render/view.js';
import { parseSacct, sacctCommand, type SacctFile } from './sacct.js';

/** Long lists of nodes are all that can make a run large. */
const MESSAGE = { mostRuns: 1000, mostNodeListLength: 1_000_000 };

const flags = {
  sacct: optional(
    'FILE',
    "sacct's output, or - for standard input; without it, print the sacct command to run",
    asText,
  ),
  since: timeFlag('the start of the range that sacct is asked for (default: 24h, or what the file shows)'),
  until: timeFlag('its end (default: now, or what the file shows)'),
  cluster: optional('NAME', 'only the jobs of this Slurm cluster', asText),
  strict: toggle('exit with 6 if a difference is unexplained'),
};

export function command(): Command {
  return viewCommand({
    usage: 'reconcile',
    description: "Set each job beside Slurm's own record, and list the differences with their causes.",
    flags,
    async view(context) {
      const { client, settings, zone } = context;
      const range = rangeOf(context);
      const untilMs = range.untilMs ?? Date.now();
      const sinceMs = range.sinceMs ?? untilMs - DAY_MS;
      const wanted = sacctCommand(sinceMs, untilMs);
      if (settings.sacct === undefined) return commandView(wanted, sinceMs, untilMs);

      const file = readSacct(settings.sacct, wanted);
      const zones = { timeZone: zone.name(), prefersTimeZone: settings.timeZone !== undefined };
      const answer = await compare(client, ofCluster(file.runs, settings.cluster), {
        ...range,
        ...zones,
        pool: settings.pool,
      });
      const { differences, summary, coverage } = answer;
      const notes = [...file.notes, ...answer.notes];
      const columns = differenceColumns(zone, new Set(differences.map(({ cluster }) => cluster)).size > 1);
      return {
        json: { differences, summary, notes, coverage },
        table: () => (differences.length > 0 ? tableOf(differences, columns) : linesOf(['No differences.'])),
        csv: () => csvOf(differences, columns),
        notes: [...summarize(summary!), ...notes],
        coverage,
        exitCode: settings.strict && summary!.unexplained > 0 ? EXIT.unhealthy : undefined,
      };
    },
  });
}

function commandView(wanted: string, sinceMs: number, untilMs: number): View {
  const [since, until] = [sinceMs, untilMs].map((timeMs) => `${new Date(timeMs).toISOString().slice(0, 19)}Z`);
  const steps = [
    "# Run sacct as below, where Slurm's commands work. Then run:",
    `# poolstat reconcile --sacct sacct.txt --since ${since} --until ${until}`,
    `${wanted} > sacct.txt`,
  ];
  return { json: { command: wanted }, table: () => linesOf(steps), csv: () => [['command'], [wanted]] };
}

function readSacct(path: string, wanted: string): SacctFile {
  const text = readTextFile(path, 'sacct file', { allowStrayBytes: true });
  try {
    return parseSacct(text);
  } catch (error) {
    throw invalid(`cannot read the sacct file ${path}: ${messageOf(error)}. This gives what is wanted: ${wanted}`);
  }
}

function ofCluster(runs: SlurmRun[], cluster: string | undefined): SlurmRun[] {
  if (cluster === undefined) return runs;
  const names = [...new Set(runs.map((run) => run.cluster))];
  if (names.includes('')) throw invalid('--cluster needs the column Cluster in the file');
  oneOf('--cluster', cluster, names);
  return runs.filter((run) => run.cluster === cluster);
}

function* inMessages(
  runs: SlurmRun[],
  first: Partial<ReconcileSlurmRequest>,
): Generator<Partial<ReconcileSlurmRequest>> {
  yield first;
  for (let from = 0, to = 0; from < runs.length; from = to) {
    const last = Math.min(runs.length, from + MESSAGE.mostRuns);
    for (let length = 0; to < last && length < MESSAGE.mostNodeListLength; to++) length += runs[to]!.nodeList.length;
    yield { runs: runs.slice(from, to) };
  }
}

/** The last answer, with the differences of all. */
async function compare(
  client: Client,
  runs: SlurmRun[],
  first: Partial<ReconcileSlurmRequest>,
): Promise<ReconcileSlurmResponse> {
  const progress = startProgress();
  const differences: JobDifference[] = [];
  try {
    for await (const answer of client.exchange(ReconcileServiceDefinition, 'reconcileSlurm', inMessages(runs, first))) {
      differences.push(...answer.differences);
      if (answer.summary) return { ...answer, differences };
      progress.update(`Comparing ${counted(runs.length, 'run')}: ${Math.floor(answer.progress * 100)}%`);
    }
  } finally {
    progress.clear();
  }
  throw new Error('the aggregator ended the comparison without a result');
}

function summarize({ agreeing, differing, unexplained, coreHours, deviceHours }: ReconcileSummary): string[] {
  const hours = (what: string, both: ComparedHours | undefined): string[] =>
    both ? [`${what}: ${showNumber(both.ours)} here, ${showNumber(both.theirs)} in Slurm.`] : [];
  return [
    `Of ${counted(agreeing + differing, 'run')}, agreeing: ${agreeing}; differing: ${differing}; of those, unexplained: ${unexplained}.`,
    ...hours('Core-hours reserved', coreHours),
    ...hours('Device-hours', deviceHours),
  ];
}

function differenceColumns(zone: Zone, hasClusters: boolean): Column<JobDifference>[] {
  return [
    textColumn(hasClusters ? 'CLUSTER' : undefined, 'cluster', (row) => row.cluster),
    textColumn('JOB', 'job', (row) => row.job),
    timeColumn('START', 'start', (row) => row.startMs, zone),
    ...(['field', 'ours', 'theirs', 'cause', 'detail'] as const).map((name) =>
      textColumn<JobDifference>(name.toUpperCase(), name, (row) => row[name]),
    ),
  ];
}
