import { execFile, type ExecFileException } from 'node:child_process';

export interface CommandOptions {
  env?: NodeJS.ProcessEnv;
  timeoutMs?: number;
  maxOutputBytes: number;
  /** It may be one that lives as long as the program. */
  signal: AbortSignal;
}

export interface CommandResult {
  /** Undefined if it ran and exited with 0. */
  error: ExecFileException | undefined;
  stdout: string;
  stderr: string;
}

/** Runs a program to its end, or kills it at the timeout or the signal. */
export function runCommand(program: string, args: string[], options: CommandOptions): Promise<CommandResult> {
  const { env, timeoutMs: timeout, maxOutputBytes: maxBuffer, signal } = options;
  return new Promise((resolve) => {
    // Given the signal itself, Node leaves a listener on it each time that the program cannot be started.
    const child = execFile(
      program,
      args,
      { env, timeout, maxBuffer, killSignal: 'SIGKILL' },
      (error, stdout, stderr) => {
        signal.removeEventListener('abort', kill);
        resolve({ error: error ?? undefined, stdout, stderr });
      },
    );
    const kill = (): void => void child.kill('SIGKILL');
    signal.addEventListener('abort', kill);
    if (signal.aborted) kill();
  });
}
