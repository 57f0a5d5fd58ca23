import { setImmediate as nextTurn } from 'node:timers/promises';
import { printable } from '../../../common/output.js';
import { KIB } from '../../../common/units.js';

export const CONTENT_TYPE = 'text/plain; version=0.0.4; charset=utf-8';
const CHUNK_LENGTH = 120 * KIB;

/** An empty label is left out, which to Prometheus is the same. */
export type Labels = Record<string, string | number | undefined>;

/** Undefined is unknown, and has no series. */
type Value = number | boolean | undefined;

/** One value, or several that further labels tell apart. */
export type Reading = Value | (readonly [Labels, Value])[];

/** A metric, and how to read it from a pool, a node or whatever else it is about. */
export interface MetricFamily<Subject> {
  name: string;
  type: 'gauge' | 'counter';
  help: string;
  read(subject: Subject): Reading;
}

/** Families whose names share a prefix. A name that ends in _total is a counter. */
export function families<Subject>(
  prefix: string,
  rows: [name: string, help: string, read: (subject: Subject) => Reading][],
): MetricFamily<Subject>[] {
  return rows.map(([name, help, read]) => ({
    name: `${prefix}_${name}`,
    type: name.endsWith('_total') ? 'counter' : 'gauge',
    help,
    read,
  }));
}

/** A series for each entry, whose key is the value of one label. The keys must be ours, not a user's. */
export function by(label: string, values: Record<string, Value>): Reading {
  return Object.entries(values).map(([key, value]) => [{ [label]: key }, value]);
}

/** A series of value 1 whose labels say something. */
export function flag(labels: Labels): Reading {
  return [[labels, 1]];
}

export function ratioOf(percent: number | undefined): number | undefined {
  return percent === undefined ? undefined : percent / 100;
}

export function simulatedLabel(simulated: boolean | undefined): Labels {
  return simulated ? { simulated: 'true' } : {};
}

function escape(text: string): string {
  if (/^[ !#-[\]-~]*$/.test(text)) return text;
  // The format has no escape for other control characters, so they are spelt out.
  const lines = text.split('\n').map((line) => printable(line).replace(/["\\]/g, '\\$&'));
  return lines.join('\\n');
}

/** A family's series. The three lists run in step. */
interface Series {
  subjects: string[];
  details: string[];
  values: number[];
}

/**
 * Prometheus's text format wants each family in one piece, while nodes are read one by one. So values are gathered
 * first, sharing their labels' text, and the far larger answer is made only as fast as it is sent.
 */
export class Exposition {
  private readonly series = new Map<MetricFamily<never>, Series>();
  /** The text of each label, by its name and value. A fleet repeats most of them thousands of times. */
  private readonly pairs = new Map<string, Map<string | number, string>>();

  /** `labels` may come in parts, such as a node's and then a device's own. */
  add<Subject>(all: MetricFamily<Subject>[], labels: Labels | Labels[], subject: Subject): void {
    const subjectLabels = this.format(Array.isArray(labels) ? labels : [labels]);
    for (const family of all) {
      const reading = family.read(subject);
      if (!Array.isArray(reading)) {
        this.push(family, subjectLabels, '', reading);
        continue;
      }
      // An agent may list a mountpoint or a source twice, and a scrape must not hold a series twice.
      const seen = reading.length > 1 ? new Set<string>() : undefined;
      for (const [more, value] of reading) {
        const detail = this.format([more]);
        if (!seen || seen.size < seen.add(detail).size) this.push(family, subjectLabels, detail, value);
      }
    }
  }

  /** Lets other work run between pieces. */
  async *text(): AsyncGenerator<string> {
    let chunk = '';
    for (const [{ name, type, help }, { subjects, details, values }] of this.series) {
      chunk += `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;
      for (let at = 0; at < values.length; at++) {
        const [subject, detail] = [subjects[at]!, details[at]!];
        const labels = subject && detail ? `${subject},${detail}` : subject || detail;
        chunk += labels ? `${name}{${labels}} ${values[at]}\n` : `${name} ${values[at]}\n`;
        if (chunk.length < CHUNK_LENGTH) continue;
        yield chunk;
        chunk = '';
        await nextTurn();
      }
    }
    yield chunk;
  }

  private push(family: MetricFamily<never>, subject: string, detail: string, value: Value): void {
    if (!Number.isFinite(Number(value))) return;
    let series = this.series.get(family);
    if (!series) this.series.set(family, (series = { subjects: [], details: [], values: [] }));
    series.subjects.push(subject);
    series.details.push(detail);
    series.values.push(Number(value));
  }

  private format(parts: Labels[]): string {
    const pairs: string[] = [];
    for (const labels of parts) {
      for (const name in labels) {
        const value = labels[name];
        if (value !== undefined && value !== '') pairs.push(this.pairOf(name, value));
      }
    }
    return pairs.length === 1 ? pairs[0]! : pairs.join(',');
  }

  private pairOf(name: string, value: string | number): string {
    const known = this.pairs.get(name) ?? this.pairs.set(name, new Map()).get(name)!;
    let pair = known.get(value);
    if (pair === undefined) known.set(value, (pair = `${name}="${escape(String(value))}"`));
    return pair;
  }
}
