// Randomness by address instead of by sequence, so that any report can be made alone, in any order.

/** A 32-bit seed from a seed and a whole number. */
export function mix(seed: number, key: number): number {
  let hash = Math.imul(seed ^ (seed >>> 16), 0x9e3779b1) + key;
  hash = Math.imul(hash ^ (hash >>> 15), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return (hash ^ (hash >>> 16)) >>> 0;
}

export function mixText(seed: number, text: string): number {
  return Buffer.from(text).reduce(mix, seed);
}

/** From 0 up to 1. */
export function chance(seed: number, key: number): number {
  return mix(seed, key) / 2 ** 32;
}

export function pick<T>(seed: number, key: number, choices: readonly T[]): T {
  return choices[mix(seed, key) % choices.length]!;
}

/** From -1 to 1, wandering smoothly, with a new target each period. */
export function drift(seed: number, timeMs: number, periodMs: number): number {
  const step = Math.floor(timeMs / periodMs);
  const along = timeMs / periodMs - step;
  return 2 * (chance(seed, step) * (1 - along) + chance(seed, step + 1) * along) - 1;
}

export function hexOf(seed: number, digits: number): string {
  let text = '';
  for (let word = 0; text.length < digits; word++) text += mix(seed, word).toString(16).padStart(8, '0');
  return text.slice(0, digits);
}

export function uuidOf(seed: number): string {
  return hexOf(seed, 32).replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}
