import { formatBytes, formatDuration, SECOND_MS } from '../units.js';

export type Show = (amount: number) => string;

export type Unit =
  'count' | 'cores' | 'percent' | 'bytes' | 'bytesPerSecond' | 'celsius' | 'watts' | 'megahertz' | 'seconds';

/** All that differs between a terminal, which is short of columns, and a page. */
export interface Spelling {
  /** With at most so many decimals. */
  digits: (amount: number, decimals: number) => string;
  /** Decimals of a plain number. */
  decimalsOf: (amount: number) => number;
  /** The number in a size, where it is not as Nomad has it. */
  size?: Show;
  /** Between the parts of a duration, and before the unit of a latency. */
  gap: string;
  celsius: string;
}

/** How an amount of each unit is written. */
export function formatsIn({ digits, decimalsOf, size, gap, celsius }: Spelling): Record<Unit, Show> {
  const number: Show = (amount) => digits(amount, decimalsOf(amount));
  return {
    count: number,
    cores: number,
    percent: (percent) => `${digits(percent, Math.abs(percent) < 10 ? 1 : 0)}%`,
    bytes: (bytes) => formatBytes(bytes, size),
    bytesPerSecond: (rate) => `${formatBytes(rate, size)}/s`,
    celsius: (degrees) => `${digits(degrees, 0)} ${celsius}`,
    watts: (watts) => `${digits(watts, 0)} W`,
    megahertz: number,
    seconds(exact) {
      // Rounded first, so that just under a second is not 1000 ms.
      const seconds = Number(exact.toPrecision(3));
      if (seconds >= 60) return formatDuration(exact * SECOND_MS, gap);
      const [scale, unit] = seconds === 0 || seconds >= 1 ? [1, 's'] : seconds >= 1e-3 ? [1e3, 'ms'] : [1e6, 'µs'];
      return `${Number((seconds * scale).toPrecision(3))}${gap}${unit}`;
    },
  };
}

/** With at most so many decimals, and no separators. */
export function roundedTo(amount: number, decimals: number): string {
  return String(Number(amount.toFixed(decimals)));
}

/** For terminals and messages. A number has fewer decimals as it grows: 0.25, 12.5, 1250. */
export const PLAIN_FORMATS = formatsIn({
  digits: roundedTo,
  decimalsOf: (amount) => (amount < 10 ? 2 : amount < 1000 ? 1 : 0),
  gap: '',
  celsius: 'C',
});

const UNIT_ENDINGS: [ending: string, Unit][] = [
  ['Cores', 'cores'],
  ['Percent', 'percent'],
  ['Bytes', 'bytes'],
  ['BytesPerSecond', 'bytesPerSecond'],
  ['Celsius', 'celsius'],
  ['Watts', 'watts'],
  ['Mhz', 'megahertz'],
  ['Seconds', 'seconds'],
];

/** The name of a series or a field ends in its unit, unless it is a count. */
export function unitOfName(name: string): Unit {
  return UNIT_ENDINGS.find(([ending]) => name.endsWith(ending))?.[1] ?? 'count';
}

/** "1 node", "2 nodes". */
export function counted(count: number, noun: string, show: Show = PLAIN_FORMATS.count): string {
  return `${show(count)} ${noun}${count === 1 ? '' : 's'}`;
}
