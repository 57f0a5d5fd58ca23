import { setMaxListeners } from 'node:events';
import { type ErrorCode, messageOf, PoolstatError } from '../../../../common/errors.js';
import { formatDuration } from '../../../../common/units.js';
import type { SchedulerSource } from '../../../../proto/generated/poolstat/v1/schedulers.js';
import { MAX_REASON_LENGTH } from '../limits.js';
import type { Observation, Source } from '../sources/source.js';

const STATUSES: Partial<Record<ErrorCode, string>> = {
  unauthenticated: 'refused',
  denied: 'refused',
  limit: 'too-large',
  invalid: 'unreadable',
  'not-found': 'unreadable',
};

export interface Reading {
  state: SchedulerSource;
  /** Absent after a failure. */
  observation?: Observation;
  atMs: number;
  /** False until it is part of a stored record. */
  counted: boolean;
}

/** Reads one source in the background, one read at a time, so that a slow one holds up no poll. */
export class Reader {
  latest: Reading;
  private running: AbortController | undefined;

  constructor(
    readonly source: Source,
    private readonly timeoutMs: number,
    private readonly now: () => number,
  ) {
    this.latest = this.reading('waiting', 'it has not answered yet');
  }

  /** Starts a read and resolves when it ends; or at once, when the last is still running or yet to be stored. */
  async refresh(): Promise<void> {
    if (this.running || (this.latest.observation && !this.latest.counted)) return;
    const running = (this.running = new AbortController());
    setMaxListeners(0, running.signal);
    const timer = setTimeout(() => running.abort(), this.timeoutMs);
    const late = new Promise<undefined>((resolve) =>
      running.signal.addEventListener('abort', () => resolve(undefined)),
    );
    const read = this.source.read(running.signal).then(
      (observation) => ({
        ...this.answered(observation),
        observation,
      }),
      (error: unknown) => this.failed(error),
    );
    const reading = await Promise.race([late, read]);
    clearTimeout(timer);
    running.abort();
    if (this.running !== running) return;
    this.running = undefined;
    this.latest =
      reading ?? this.reading('slow', `${this.source.name} gave no answer in ${formatDuration(this.timeoutMs)}`);
  }

  /** Ends any read and forgets the last. */
  rest(): void {
    this.running?.abort();
    this.running = undefined;
    this.source.rest?.();
    this.latest = this.reading('waiting', 'it has not answered yet');
  }

  /** A part that the account may not read is a choice of its administrator, and so a note rather than a failure. */
  private answered({ failure }: Observation): Reading {
    if (failure === undefined) return this.reading('ok', '');
    const isDenied = failure instanceof PoolstatError && failure.code === 'denied';
    return isDenied ? this.reading('ok', `a part is left out: ${failure.message}`) : this.failed(failure);
  }

  /** What is not our own error is an answer in a shape that the reader did not expect. */
  private failed(error: unknown): Reading {
    return error instanceof PoolstatError
      ? this.reading(STATUSES[error.code] ?? 'down', error.message)
      : this.reading('unreadable', `${this.source.name} gave an unexpected answer: ${messageOf(error)}`);
  }

  private reading(status: string, message: string): Reading {
    const state = { name: this.source.name, status, message: message.slice(0, MAX_REASON_LENGTH) };
    return { state, atMs: this.now(), counted: false };
  }
}
