import type { Unit } from '../../../common/formats/quantities.js';
import type { ReadableCounter } from '../../model/history/readings.js';
import { families, type MetricFamily, ratioOf, type Reading } from './exposition.js';

const HERTZ_PER_MHZ = 1e6;

/** Prometheus wants base units. */
function inBaseUnit(value: number | undefined, unit: Unit): number | undefined {
  if (unit === 'percent') return ratioOf(value);
  return unit === 'megahertz' && value !== undefined ? value * HERTZ_PER_MHZ : value;
}

/** coreClockMhz is core_clock_hertz. */
function metricNameOf(name: string): string {
  const snakeCase = name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return snakeCase.replace(/_percent$/, '_ratio').replace(/_mhz$/, '_hertz');
}

/** The families of a table of the catalogue. */
export function counterFamilies<Subject, Source>(
  prefix: string,
  counters: ReadableCounter<Source>[],
  sourceOf: (subject: Subject) => Source,
): MetricFamily<Subject>[] {
  const byMetric = new Map<string, ReadableCounter<Source>[]>();
  for (const counter of counters) {
    const { metric = metricNameOf(counter.name) } = counter;
    if (metric !== null) byMetric.set(metric, [...(byMetric.get(metric) ?? []), counter]);
  }
  const valueOf = ({ read, unit }: ReadableCounter<Source>, subject: Subject): number | undefined =>
    inBaseUnit(read(sourceOf(subject)), unit);
  return families(
    prefix,
    [...byMetric].map(([metric, members]) => {
      const first = members[0]!;
      const read = (subject: Subject): Reading =>
        first.metricLabels ? members.map((one) => [one.metricLabels!, valueOf(one, subject)]) : valueOf(first, subject);
      return [metric, first.help, read];
    }),
  );
}
