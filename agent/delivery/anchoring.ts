import type { HostClock } from '../../common/host-clock.js';
import { MAX_AHEAD_MS } from '../../proto/rpc.js';
import type { Epoch } from './epoch.js';

/** An error smaller than this is left alone, so that reports stay on multiples of the interval. */
const CLOSE_ENOUGH_MS = 1000;

function endMs({ header }: Epoch): number {
  return header.lastToMs + (header.offsetMs ?? 0);
}

/** The best guess at the aggregator's clock less the monotonic one, before any aggregator has answered. */
export function guessBaseMs(clock: HostClock, previous: Epoch | undefined): number {
  if (previous && clock.bootId !== '' && previous.header.bootId === clock.bootId) {
    return previous.anchorMs;
  }
  return Math.max(clock.wallMs(), previous ? endMs(previous) : 0) - clock.monotonicMs();
}

/** By how much, at least, our clock is behind an aggregator's that was read within the last `withinMs`. */
export function provenErrorMs(ourNowMs: number, aggregatorNowMs: number, withinMs: number): number {
  const behindMs = aggregatorNowMs - ourNowMs;
  const errorMs = behindMs > 0 ? behindMs : Math.min(0, behindMs + Math.ceil(withinMs));
  return Math.abs(errorMs) < CLOSE_ENOUGH_MS ? 0 : errorMs;
}

/**
 * Gives an offset to every epoch that has none, and returns those. The last gets `errorMs`. Earlier ones are assumed
 * to be as wrong as their successors, but are kept between their neighbours: a reboot may have changed the clock.
 */
export function anchorEpochs(epochs: Epoch[], errorMs: number): Epoch[] {
  const anchored: Epoch[] = [];
  let offsetMs = errorMs;
  for (let at = epochs.length - 1; at >= 0; at--) {
    const [epoch, previous, next] = [epochs[at]!, epochs[at - 1], epochs[at + 1]];
    if (epoch.header.offsetMs !== undefined) {
      offsetMs = 0;
      continue;
    }
    if (next) {
      if (previous?.header.offsetMs !== undefined) offsetMs = Math.max(offsetMs, endMs(previous) - epoch.fromMs);
      offsetMs = Math.min(offsetMs, next.fromMs + next.header.offsetMs! - epoch.header.lastToMs);
    }
    epoch.header.offsetMs = offsetMs;
    anchored.push(epoch);
  }
  return anchored;
}

/**
 * What to add to each epoch's times now. That is its own offset, unless the aggregator that gave it was ahead and has
 * since come back. Nothing is stored, so if it is the later time that turns out wrong, the earlier offsets return.
 */
export function offsetsMs(epochs: readonly Epoch[]): Map<Epoch, number> {
  const current = epochs.at(-1)!;
  const offsets = new Map<Epoch, number>();
  let nextStartMs = Infinity;
  for (const epoch of epochs.toReversed()) {
    const { bootId, baseMs, lastToMs, offsetMs = 0 } = epoch.header;
    if (bootId !== '' && bootId === current.header.bootId) {
      // Within one boot the monotonic clock gives the exact time.
      offsets.set(epoch, epoch.anchorMs > current.anchorMs + MAX_AHEAD_MS ? current.anchorMs - baseMs : offsetMs);
    } else {
      offsets.set(epoch, endMs(epoch) > endMs(current) + MAX_AHEAD_MS ? nextStartMs - lastToMs : offsetMs);
    }
    nextStartMs = epoch.fromMs + offsets.get(epoch)!;
  }
  return offsets;
}
