import { messageOf } from '../common/errors.js';
import { formatDuration } from '../common/units.js';
import { settlesWithin } from '../common/wait.js';
import type { Problem, SourceHealth } from '../proto/generated/poolstat/v1/report.js';
import type { Source } from './source.js';

const MAX_MESSAGE_LENGTH = 1024;

/** What one read came to. With no reading, the one problem says why. */
export interface Attempt<Reading> {
  reading: Reading | undefined;
  problems: Problem[];
  health: SourceHealth;
}

/** Runs one source so that neither its errors nor its delays reach the others. */
export class TimedSource<Reading, Input> {
  private errors = 0;
  /** A read that is overdue is never joined by a second. */
  private isReading = false;
  private startFailure: string | undefined;

  constructor(
    private readonly name: string,
    private readonly source: Source<Reading, Input>,
    private readonly deadlineMs: number,
  ) {}

  /** A start that takes longer than `waitMs` goes on beside the first reads. */
  async start(waitMs: number): Promise<void> {
    const starting = (async () => this.source.start())().catch((error: unknown) => {
      this.startFailure = `it could not start: ${messageOf(error)}`;
    });
    await settlesWithin(starting, waitMs);
  }

  async read(input: Input): Promise<Attempt<Reading>> {
    const startMs = performance.now();
    const problems: Problem[] = [];
    const complain = (message: string): undefined =>
      void problems.push({ source: this.name, message: message.slice(0, MAX_MESSAGE_LENGTH) });
    const reading = await this.readInTime(input).catch((error: unknown) => complain(messageOf(error)));
    problems.push(...(reading?.problems ?? []));
    if (reading && this.startFailure !== undefined) complain(this.startFailure);
    this.startFailure = undefined;
    if (problems.length > 0) this.errors++;
    const durationSeconds = Math.round((performance.now() - startMs) * 1000) / 1e6;
    return { reading, problems, health: { name: this.name, errors: this.errors, durationSeconds } };
  }

  private async readInTime(input: Input): Promise<Reading & { problems: Problem[] }> {
    if (!this.isReading) {
      this.isReading = true;
      const reading = (async () => this.source.read(input))().finally(() => (this.isReading = false));
      if (await settlesWithin(reading, this.deadlineMs)) return reading;
    }
    throw new Error(`it has not answered for over ${formatDuration(this.deadlineMs)}`);
  }
}
