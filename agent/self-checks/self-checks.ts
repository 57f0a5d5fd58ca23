import { SECOND_MS } from '../../common/units.js';
import type { Problem } from '../../proto/generated/poolstat/v1/report.js';
import { checkDeviceGrants, guessesBorneOut } from './devices.js';
import type { Disagreement, Reading } from './disagreement.js';
import { checkHostTotals } from './host.js';

export const SELF_CHECK_SOURCE = 'self-check';

/** How long a disagreement must last, unbroken, to be a problem. */
export interface Patience {
  forMs: number;
  samples: number;
}

/** The sources are read at different moments, so they differ for a while when a job starts or ends. */
export const USUAL_PATIENCE: Patience = { forMs: 15 * SECOND_MS, samples: 3 };
export const NO_PATIENCE: Patience = { forMs: 0, samples: 1 };

const MAX_NAMED_ALLOCATIONS = 256;
const MAX_MESSAGE_LENGTH = 1024;

interface Spell {
  disagreement: Disagreement;
  sinceMs: number;
  lastSeenMs: number;
  samples: number;
  isProblem: boolean;
}

/** Compares what was granted with what the kernel shows, and reports the disagreements that last. */
export class SelfChecks {
  private spells = new Map<string, Spell>();
  /** A guess that a process has once borne out stays settled, also between the job's steps. */
  private settledGuesses = new Set<string>();

  constructor(private readonly patience: Patience) {}

  /** Gives one problem for each kind. `nowMs` is monotonic. */
  check(reading: Reading, nowMs: number): Problem[] {
    const { forMs, samples } = this.patience;
    const before = this.spells;
    this.spells = new Map();
    for (const disagreement of this.find(reading)) {
      const key = `${disagreement.kind} ${disagreement.key}`;
      const spell = before.get(key) ?? {
        disagreement,
        sinceMs: nowMs,
        lastSeenMs: nowMs,
        samples: 0,
        isProblem: false,
      };
      Object.assign(spell, { disagreement, lastSeenMs: nowMs, samples: spell.samples + 1 });
      spell.isProblem ||= spell.samples >= samples && nowMs - spell.sinceMs >= forMs;
      this.spells.set(key, spell);
    }
    const lasting = [...this.spells.values()].filter(({ isProblem }) => isProblem);
    // A problem that skips a sample, as when the tool misses a list of processes, need not last all over again.
    for (const [key, spell] of before)
      if (spell.isProblem && !this.spells.has(key) && nowMs - spell.lastSeenMs < forMs) this.spells.set(key, spell);
    return toProblems(lasting.map(({ disagreement }) => disagreement));
  }

  private find(reading: Reading): Disagreement[] {
    // The allocations are then only repeated from an earlier sample, and that is a problem of its own.
    if (reading.sample.allocationsUnknown) return [];
    const found = [...checkDeviceGrants(reading), ...checkHostTotals(reading)];
    const guesses = found.filter(({ kind }) => kind === 'guessed-device');
    const borneOut = new Set(guesses.length > 0 ? [...this.settledGuesses, ...guessesBorneOut(reading)] : []);
    this.settledGuesses = new Set(guesses.map(({ key }) => key).filter((key) => borneOut.has(key)));
    return found.filter(({ kind, key }) => kind !== 'guessed-device' || !this.settledGuesses.has(key));
  }
}

function toProblems(disagreements: Disagreement[]): Problem[] {
  return [...new Set(disagreements.map(({ kind }) => kind))].map((kind) => {
    const all = disagreements.filter((one) => one.kind === kind);
    const allocationIds = [...new Set(all.flatMap(({ allocations }) => allocations.map(({ id }) => id)))];
    const deviceIds = [...new Set(all.flatMap((one) => one.deviceIds))];
    const more = all.length > 1 ? ` (and ${all.length - 1} more of this kind)` : '';
    return {
      source: SELF_CHECK_SOURCE,
      kind,
      message: all[0]!.message.slice(0, MAX_MESSAGE_LENGTH) + more,
      subjects:
        allocationIds.length > MAX_NAMED_ALLOCATIONS
          ? { allocationIds: [], deviceIds, everyAllocation: true }
          : { allocationIds, deviceIds },
    };
  });
}
