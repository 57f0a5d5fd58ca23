import { runCommand } from '../../../common/clients/command.js';
import { errnoOf } from '../../../common/errors.js';
import { type Ending, exitStatusOf, type Outcome } from '../../../common/formats/outcomes.js';
import { MIB, SECOND_MS } from '../../../common/units.js';
import type { Answers, Run, RuntimeHost } from './runtime.js';

/** The MESSAGE_IDs of systemd's sd-messages.h. */
const MESSAGES = {
  stopping: 'de5b426a63be47a7b6ac3eaac82e2f6f',
  exited: '98e322203f7a4ed290d09fe03c09fe15',
  succeeded: '7ad2d189f7e94e70a38c781354912448',
  failed: 'd9b373ed55a64feb8242e02dbe79a49c',
};
const RESULTS = new Map<string, Outcome>([
  ['oom-kill', 'out-of-memory'],
  ['timeout', 'timeout'],
]);
/** For a unit that was there before the agent, and so has no known start. */
const LOOK_BACK_MS = 300 * SECOND_MS;

export type JournalEntry = Record<string, string | undefined>;

/** From what systemd logged of one unit since a run began, oldest first. Undefined while it has not ended. */
function unitEnding(entries: JournalEntry[]): Ending | undefined {
  const end = entries.findLastIndex(({ MESSAGE_ID }) => [MESSAGES.succeeded, MESSAGES.failed].includes(MESSAGE_ID!));
  if (end < 0) return undefined;
  const { INVOCATION_ID: invocation, UNIT_RESULT: result, UNIT: unit = '' } = entries[end]!;
  const own = entries.slice(0, end).filter(({ INVOCATION_ID }) => INVOCATION_ID === invocation);
  const exit = own.find(({ MESSAGE_ID, COMMAND }) => MESSAGE_ID === MESSAGES.exited && COMMAND === 'ExecStart');
  const { exitCode: status } = exitStatusOf(Number(exit?.EXIT_STATUS));
  const told = {
    ...(exit?.EXIT_CODE === 'exited' ? { exitCode: status } : { signal: status }),
    source: 'runtime' as const,
  };
  if (own.some(({ MESSAGE_ID }) => MESSAGE_ID === MESSAGES.stopping))
    return { outcome: 'cancelled', reason: 'stopped', ...told };
  if (result !== undefined) return { outcome: RESULTS.get(result) ?? 'failed', reason: result, ...told };
  // systemd is no parent of a scope's processes, so a scope "succeeds" whatever became of them.
  if (!unit.endsWith('.service')) return { outcome: 'unknown', reason: 'success', ...told };
  // It logs no exit of 0.
  return { outcome: 'completed', reason: 'success', ...(exit ? told : { exitCode: 0, source: 'runtime' }) };
}

/** Asks the journal, because systemd forgets a unit that has ended, and then describes it as a success. */
export async function askJournal(
  { isLocal, environment, signal }: RuntimeHost,
  runs: readonly Run[],
): Promise<Answers> {
  // A user's own manager logs as that user, who can log anything.
  const asked = isLocal ? runs.filter(({ uid }) => uid === undefined) : [];
  if (asked.length === 0) return new Map();
  const sinceOf = ({ startedMs }: Run): number => startedMs ?? Date.now() - LOOK_BACK_MS;
  const args = [
    ...['--output=json', '--no-pager', `--since=@${Math.floor(Math.min(...asked.map(sinceOf)) / SECOND_MS)}`, '_PID=1'],
    ...[MESSAGES.stopping, MESSAGES.exited, MESSAGES.succeeded, MESSAGES.failed].map((id) => `MESSAGE_ID=${id}`),
    ...asked.map(({ id }) => `UNIT=${id}`),
  ];
  const options = { env: environment, signal, timeoutMs: 10 * SECOND_MS, maxOutputBytes: 4 * MIB };
  const { error, stdout } = await runCommand('journalctl', args, options);
  if (errnoOf(error) === 'ENOENT') return new Map();
  const entries = (stdout.match(/^\{.*\}$/gm) ?? []).map((line) => JSON.parse(line) as JournalEntry);
  const of = (run: Run): JournalEntry[] =>
    entries.filter(
      ({ UNIT, __REALTIME_TIMESTAMP }) => UNIT === run.id && Number(__REALTIME_TIMESTAMP) / 1000 >= sinceOf(run),
    );
  return new Map(asked.map((run) => [run, unitEnding(of(run)) ?? 'later']));
}
