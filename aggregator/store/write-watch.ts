import { SECOND_MS } from '../../common/units.js';
import { refusalOf } from './errors.js';
import { primariesOf, type RedisClient } from './redis.js';

/** It writes nothing, but Redis admits it only if it could. Full memory is another matter: live views still get in. */
const PROBE = '#!lua flags=allow-oom\nreturn 1';
/** Twice an agent's longest pause between two tries. */
const RECONNECT_MS = 20 * SECOND_MS;

/** Knows whether Redis answers but takes no writes, as when its disk is full. */
export class WriteWatch {
  /** The cause and the remedy, as of the last check. */
  refusal: string | undefined;
  /** The first and the last check of the latest spell of refusals, on the monotonic clock. */
  private spell: { firstMs: number; lastMs: number } | undefined;

  constructor(private readonly redis: RedisClient) {}

  async check(): Promise<void> {
    const outcomes = await Promise.allSettled(primariesOf(this.redis).map((primary) => primary.eval(PROBE, 0)));
    const errors = outcomes.flatMap((outcome): unknown[] => (outcome.status === 'rejected' ? [outcome.reason] : []));
    const refusal = errors.map(refusalOf).find(Boolean);
    // A server that is away has not recovered.
    if (refusal === undefined && errors.length > 0) return;
    const nowMs = performance.now();
    if (refusal ?? this.refusal) this.spell = { firstMs: nowMs - (this.unheardMs() ?? 0), lastMs: nowMs };
    this.refusal = refusal;
  }

  /** For how long agents have had no way to report. Undefined once they have had the time to come back. */
  unheardMs(): number | undefined {
    if (!this.spell) return undefined;
    const nowMs = performance.now();
    return this.refusal || nowMs - this.spell.lastMs < RECONNECT_MS ? nowMs - this.spell.firstMs : undefined;
  }
}
