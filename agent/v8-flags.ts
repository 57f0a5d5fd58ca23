// V8's defaults suit a program that is always busy, and the agent works for a few milliseconds at a time.
// Each flag here is known to Node 20, 22 and 24, and is safe to set in a running process. Not all are: turning off
// the collector's concurrent work crashes it. docs/performance.md has the figures.
import { setFlagsFromString } from 'node:v8';

export function tuneV8BeforeLoading(): void {
  // Loading the code would enlarge the young generation to 16 MiB, which sampling has no use for.
  setFlagsFromString('--semi-space-growth-factor=1');
  // The optimiser takes 6 MiB from its first use on, and for ten minutes and more it costs more CPU than it saves.
  setFlagsFromString('--no-turbofan');
}

export function tuneV8ForSampling(): void {
  // Code that runs once a sample would be interpreted for minutes, and rarer code compiled again and again.
  setFlagsFromString('--always-sparkplug');
  setFlagsFromString('--no-flush-bytecode');
  // So small a young generation is not worth waking other threads for, or collecting before it is full.
  setFlagsFromString('--no-parallel-scavenge');
  setFlagsFromString('--no-minor-gc-task');
  // Otherwise 8 MiB or more of garbage gathers before the old generation is collected.
  setFlagsFromString('--optimize-for-size');
}
