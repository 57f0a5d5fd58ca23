import { beforeAll, expect, test } from '@jest/globals';
import { DAY_MS, GIB, HOUR_MS, SECOND_MS } from '../../common/units.js';
import { PoolServiceDefinition } from '../../proto/generated/poolstat/v1/pools.js';
import { ReconcileServiceDefinition } from '../../proto/generated/poolstat/v1/reconcile.js';
import { fileOf, type KeyedLab, startKeyedLab } from '../support/keyed-lab.js';
import { report } from '../support/lab.js';
import { runProgram } from '../support/processes.js';

/** A job on one node, in seconds from the start of the reports. */
interface Job {
  id: string;
  from: number;
  to: number;
  jobId?: string;
  gpu?: number;
  cores?: number;
  suspended?: [number, number];
}

interface Node {
  jobs: Job[];
  silent?: [number, number];
  /** A gap is bridged only on a node that gives it. */
  bootMs?: number;
  threadsPerCpu?: number;
  pool?: string;
}

const NODES: Record<string, Node> = {
  'g1.example.com': {
    jobs: [
      { id: '1', from: 13, to: 604, gpu: 1 },
      { id: '3', jobId: '2_1', from: 100, to: 200 },
      { id: '11', from: 100, to: 200 },
      { id: '20', from: 300, to: 400 },
      { id: '20', from: 600, to: 700 },
      { id: '21', from: 700, to: 1000, gpu: 1, suspended: [800, 900] },
      { id: '22', from: 1010, to: 1190, gpu: 0.25 },
      { id: '30', from: 200, to: 500 },
      { id: '31', from: -500, to: 300 },
      { id: '32', from: 1000, to: 5000 },
      { id: '33', from: 400, to: 500 },
    ],
  },
  g2: {
    jobs: [
      { id: '30', from: 200, to: 500 },
      { id: '40', from: 500, to: 800 },
    ],
    silent: [700, 900],
  },
  bridged: { jobs: [{ id: '41', from: 100, to: 700 }], silent: [300, 500], bootMs: 1000 },
  smt: { jobs: [{ id: '50', from: 100, to: 400, cores: 8 }], threadsPerCpu: 2 },
  old: { jobs: [{ id: '51', from: 100, to: 400, cores: 8 }] },
  far: { jobs: [{ id: '60', from: 100, to: 400 }], pool: 'other' },
};

let lab: KeyedLab;
let startMs: number;

beforeAll(async () => {
  lab = await startKeyedLab();
  startMs = Math.floor(lab.nowMs / SECOND_MS) * SECOND_MS - 1200 * SECOND_MS;
  for (const [node, { jobs, silent = [0, 0], bootMs, threadsPerCpu, pool }] of Object.entries(NODES)) {
    const times = Array.from({ length: 120 }, (_, at) => 10 * (at + 1)).filter(
      (at) => at <= silent[0] || at > silent[1],
    );
    const reports = times.map((at) => {
      const allocations = jobs
        .filter(({ from, to }) => from < at && at <= to)
        .map(({ id, jobId = id, gpu, cores = 4, suspended = [0, 0] }) => ({
          ...{ id: `${id}@${node}`, jobId, runtime: 'slurm', owner: 'ada', namespace: 'ml' },
          reserved: { cpuCores: at > suspended[0] && at <= suspended[1] ? 0 : cores, memoryBytes: GIB },
          suspended: at > suspended[0] && at <= suspended[1],
          devices: gpu ? [{ deviceId: 'GPU-0', fraction: gpu }] : [],
        }));
      return report(startMs + (at - 10) * SECOND_MS, startMs + at * SECOND_MS, {
        facts: {
          host: { bootMs },
          devices: [{ id: 'GPU-0', vendor: 'nvidia', model: 'H100' }],
          allocations,
          scheduling: { threadsPerCpu },
        },
        sample: { devices: [{ id: 'GPU-0', health: 'ok' }], allocations: allocations.map(({ id }) => ({ id })) },
      });
    });
    await lab.send(node, reports, { pool, connection: { keyFile: lab.adminKeyFile } });
  }
});

type Row = [id: string, from: number, to: number, more?: Record<string, string | number>];

function sacct(rows: Row[], offsetMs = 0) {
  const time = (seconds: number) => new Date(startMs + seconds * SECOND_MS + offsetMs).toISOString().slice(0, 19);
  const records = rows.map(([JobID, from, to, more]) => ({
    ...{ Cluster: 'lab', JobID, User: 'ada', Account: 'ml', Start: time(from), End: time(to), ElapsedRaw: to - from },
    ...{ State: 'COMPLETED', AllocTRES: 'cpu=4,mem=1G,node=1', NodeList: 'g1', ...more },
  }));
  return fileOf(
    [Object.keys(records[0]), ...records.map(Object.values)].map((cells) => `${cells.join('|')}\n`).join(''),
  );
}

const cli = (...words: string[]) =>
  runProgram('cli', ['--address', lab.grpc, '--key-file', lab.adminKeyFile, 'reconcile', ...words]);

async function reconcile(file: string, ...words: string[]) {
  const { stdout, stderr, code } = await cli('--sacct', file, '--format', 'json', ...words);
  expect(stderr).toBe('');
  const answer = JSON.parse(stdout);
  const lines = answer.differences.map(({ job, field, cause }) => `${job} ${field} ${cause}`).sort();
  return { ...answer, lines, code };
}

const GPU = { AllocTRES: 'cpu=4,gres/gpu=1,mem=1G,node=1' };
const WHOLE: Row[] = [
  ['1', 13, 604, GPU],
  ['2_1', 100, 200],
  ['10+1', 100, 200],
  ['20', 300, 400, { State: 'REQUEUED' }],
  ['20', 600, 700],
  ['21', 700, 1000, { ...GPU, ElapsedRaw: 200 }],
  ['22', 1010, 1190, GPU],
  ['30', 200, 500, { AllocTRES: 'cpu=8,mem=2G,node=2', NodeList: 'g[1-2]' }],
  ['31', -500, 300],
  ['32', 1000, 1150, { End: 'Unknown', State: 'RUNNING' }],
  ['33', 400, 500],
  ['40', 500, 800, { NodeList: 'g2' }],
  ['41', 100, 700, { NodeList: 'bridged' }],
  ['50', 100, 400, { NodeList: 'smt' }],
  ['51', 100, 400, { NodeList: 'old' }],
  ['60', 100, 400, { NodeList: 'far' }],
];
const USUAL = [
  '21 deviceHours suspended',
  '22 deviceHours shared-device',
  '31 coreHours before-first-report',
  '31 start before-first-report',
  '40 coreHours node-silent',
  '40 end node-silent',
  '51 cpus cores-as-threads',
];
const unusual = ({ lines }) => lines.filter((line) => !USUAL.includes(line));
const replaced = (...rows: Row[]) => [...WHOLE.filter(([id]) => !rows.some((row) => row[0] === id)), ...rows];

test('jobs that agree are not listed, and each that differs has its cause', async () => {
  const answer = await reconcile(sacct(WHOLE), '--strict');
  expect(answer).toMatchObject({ lines: USUAL, code: 0, summary: { agreeing: 11, differing: 5, unexplained: 0 } });
  expect(answer.differences).toContainEqual(
    expect.objectContaining({ job: '21', ours: '0.083333', theirs: '0.055556' }),
  );
  expect(answer.summary.deviceHours.theirs).toBeCloseTo((591 + 200 + 180) / 3600);
  expect(answer.summary.deviceHours.ours).toBeCloseTo((590 + 300 + 45) / 3600);
});

test('a job that only one side has is given the cause that is true of it, or none', async () => {
  const long = -200 * (DAY_MS / SECOND_MS);
  const rows = replaced(
    ['70', 52, 58],
    ['71', 720, 880, { NodeList: 'g2' }],
    ['72', -900, -800],
    ['73', long, long + 100],
    ['74', 100, 400, { NodeList: 'login' }],
    ['75', 100, 400],
    ['76', 600, 880, { NodeList: 'g2' }],
    ['20', 600, 700],
    ['30', 200, 500, { AllocTRES: 'cpu=12,node=3', NodeList: 'g[1-3]' }],
  );
  const answer = await reconcile(sacct(rows.filter(([id]) => id !== '33')), '--strict');
  expect([answer.code, ...unusual(answer)]).toEqual([
    6,
    '20 record earlier-run',
    '30 coreHours no-agent',
    '30 nodes no-agent',
    '33 record unexplained',
    '70 record shorter-than-interval',
    '71 record node-silent',
    '72 record before-first-report',
    '73 record beyond-retention',
    '74 record no-agent',
    '75 record unexplained',
    '76 record unexplained',
  ]);
});

test('a wrong size, time or name is unexplained', async () => {
  const rows = replaced(
    ['1', 13, 604, { AllocTRES: 'cpu=6,gres/gpu=2,mem=2G,node=1', User: 'bo', Account: 'hr' }],
    ['33', 400, 560],
    ['2_1', 100, 200, { AllocTRES: 'cpu=2,mem=1G,node=1' }],
  );
  const fields = ['1 account', '1 cpus', '1 devices', '1 memoryBytes', '1 owner', '2_1 cpus', '33 coreHours', '33 end'];
  expect(unusual(await reconcile(sacct(rows)))).toEqual(fields.map((field) => `${field} unexplained`));
});

test('a gap that was bridged explains nothing', async () => {
  const rows = replaced(['41', 100, 800, { NodeList: 'bridged' }]);
  expect(unusual(await reconcile(sacct(rows)))).toEqual(['41 coreHours unexplained', '41 end unexplained']);
});

test('a file without GPUs, one made with -T, and one of a single user are each named as the cause', async () => {
  const noGpus = WHOLE.map(([id, from, to, more]): Row => [
    id,
    from,
    to,
    more?.AllocTRES === GPU.AllocTRES ? { ElapsedRaw: more.ElapsedRaw ?? to - from } : more,
  ]);
  expect(unusual(await reconcile(sacct(noGpus)))).toEqual(
    ['1', '21', '22'].map((id) => `${id} devices gpus-not-accounted`),
  );
  const truncated = WHOLE.map(([id, from, ...rest]): Row => [id, Math.max(from, 150), ...rest]);
  const { lines } = await reconcile(sacct(truncated));
  expect(lines.filter((line) => line.startsWith('1 '))).toEqual(
    ['coreHours', 'deviceHours', 'start'].map((field) => `1 ${field} truncated`),
  );
  expect((await reconcile(sacct([['70', 52, 58, { User: 'bo' }]]))).lines).toContain('1 record other-user');
});

test('local times are read in the zone that fits, and refused with their offset if none does', async () => {
  const local = sacct(WHOLE, 8 * HOUR_MS);
  expect((await reconcile(local, '--time-zone', 'Asia/Shanghai')).lines).toEqual(USUAL);
  expect((await reconcile(sacct(WHOLE), '--time-zone', 'Asia/Shanghai')).lines).toEqual(USUAL);
  expect(await cli('--sacct', local, '--time-zone', 'UTC')).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/\+08:00.*--time-zone/),
  });
});

test('clusters are told apart by their nodes, or must be chosen', async () => {
  const other = (NodeList: string) => sacct([...WHOLE, ['1', 13, 604, { Cluster: 'b', NodeList }]]);
  expect(unusual(await reconcile(other('b1')))).toEqual(['1 record no-agent']);
  expect(await cli('--sacct', other('g1'))).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/several clusters \(lab, b\).*--cluster/),
  });
  expect((await reconcile(other('g1'), '--cluster', 'lab')).lines).toEqual(USUAL);
});

test('a key that is limited to a pool learns nothing of the others', async () => {
  const { client } = await lab.newKey({ roles: ['viewer'], pools: ['other'] });
  const runs = [
    ['60', 'far'],
    ['33', 'g1'],
    ['74', 'login'],
  ].map(([jobId, nodeList]) => ({ jobId, nodeList, startMs: startMs + 100_000, endMs: startMs + 400_000 }));
  const answers = [];
  for await (const answer of client.exchange(ReconcileServiceDefinition, 'reconcileSlurm', [{ runs }]))
    answers.push(answer);
  expect(answers.at(-1)).toMatchObject({
    summary: { agreeing: 1, differing: 0 },
    notes: ['Left out: 2 runs on nodes outside the pools that were compared.'],
  });
});

test('without a file it prints the command for the range, and a file with no times needs that range', async () => {
  const { stdout } = await cli('--since', '2026-01-01T00:00Z', '--until', '2026-02-01T00:00Z');
  expect(stdout).toMatch(
    /^TZ=UTC .*sacct -a -X -D -P .*-S 2026-01-01T00:00:00 -E 2026-02-01T00:00:00 -o .*,JobName > sacct.txt$/m,
  );
  expect(stdout).toContain('reconcile --sacct sacct.txt --since 2026-01-01T00:00:00Z --until 2026-02-01T00:00:00Z\n');
  const timeless = fileOf('JobID|AllocCPUS\n33|5\n');
  expect(await cli('--sacct', timeless)).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/neither Start nor End/),
  });
  expect((await reconcile(timeless, '--since', '1h')).lines).toContain('33 cpus unexplained');
});

test('a deleted pool can still be named', async () => {
  await lab.admin.call(PoolServiceDefinition, 'deletePool', { pool: 'other', retireNodeCount: 1 });
  const { summary } = await reconcile(sacct([WHOLE.at(-1)]), '--pool', 'other');
  expect(summary).toMatchObject({ agreeing: 1, differing: 0 });
});
