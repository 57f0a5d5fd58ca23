import { SECOND_MS } from '../../../common/units.js';
import { DeviceSample } from '../../../proto/generated/poolstat/v1/report.js';
import type { Monitor, Observation, ToolFailure } from '../device.js';
import { ageMs, ifFresh, type Pace, rest, type Timed, timed } from '../timing.js';
import type { Tool } from '../tool.js';
import { tableProblems, toDevices } from './chip.js';
import { Details } from './details.js';
import { parseFailure } from './failures.js';
import { type Info, parseInfo } from './info.js';

/** Polls `npu-smi info`. The vendor forbids two calls at once, so every call is made from this one loop. */
export class AscendMonitor implements Monitor {
  private table: Timed<Info> | undefined;
  private problems: string[] = [];
  private failure: ToolFailure | undefined;
  private readonly details: Details;

  constructor(
    private readonly tool: Tool,
    private readonly pace: Pace,
    devRoot: string,
  ) {
    this.details = new Details(devRoot, pace.intervalMs);
  }

  async run(signal: AbortSignal, ready: () => void): Promise<void> {
    const { intervalMs, timeoutMs, firstTimeoutMs } = this.pace;
    while (!signal.aborted) {
      const askedMs = performance.now();
      const result = await this.tool.run(['info'], { timeoutMs: this.table ? timeoutMs : firstTimeoutMs, signal });
      if (signal.aborted) return;
      const info = parseInfo(result.output);
      const good = !result.failure && info.recognised && (info.chips.length > 0 || !info.damaged);
      this.table = good ? timed({ ...info, damaged: info.damaged || result.exitCode !== 0 }, askedMs) : undefined;
      this.problems = good ? tableProblems(info, result.output) : [];
      if (good && result.exitCode !== 0) {
        this.problems.push(`npu-smi exited with status ${result.exitCode}, so chips may be left out`);
      }
      this.failure = good
        ? undefined
        : (result.failure ?? parseFailure(result.output) ?? this.tool.unrecognised(result));
      if (good) {
        // The table comes first: other queries get part of an interval, and those left over wait for the next round.
        const untilMs = performance.now() + Math.max(intervalMs / 2, 2 * SECOND_MS);
        await this.details.refresh(info.chips, async (args) => {
          if (performance.now() > untilMs || signal.aborted) return undefined;
          const { output, failure } = await this.tool.run(args, { timeoutMs, signal });
          return failure ? '' : output;
        });
      }
      ready();
      await rest(askedMs + intervalMs - performance.now(), signal);
    }
  }

  observe(): Observation {
    const { table, failure, problems } = this;
    if (!table) return { devices: [], problems, settled: failure !== undefined, complete: false, failure };
    const fresh = ifFresh(table, this.pace.intervalMs) !== undefined;
    const devices = toDevices(this.details.complete(table.value.chips), table.value.driverVersion).map((device) =>
      fresh
        ? {
            ...device,
            sample: { ...device.sample, readingAgeMs: ageMs(table) },
            assessed: device.assessed && this.details.settled,
            processesAskedMs: table.atMs - table.tookMs,
          }
        : { ...device, sample: DeviceSample.create({ id: device.facts.id }), assessed: false },
    );
    const gaps = this.details.problems(table.value.chips);
    return { devices, problems: [...problems, ...gaps], settled: true, complete: !table.value.damaged };
  }
}
