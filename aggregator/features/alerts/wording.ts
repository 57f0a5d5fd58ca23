// What a message says, for any service. Everything here is pure, and every text that it gives is inert.
import { SEVERITIES, severityRank } from '../../../common/formats/events.js';
import { counted } from '../../../common/formats/quantities.js';
import { groupBy } from '../../../common/group-by.js';
import { labelOf } from '../../../common/node-labels.js';
import { printable } from '../../../common/output.js';
import { floorTo, formatDuration, SECOND_MS } from '../../../common/units.js';
import type { Finding } from '../../../proto/generated/poolstat/v1/findings.js';
import type { Tracked } from '../../model/alerts.js';
import { worstRankOf } from './pacing.js';
import { isOpen, isTold } from './tracking.js';

const HEADING_BYTES = 250;
const LINE_BYTES = 500;
const NAME_BYTES = 80;
const JOBS_NAMED = 5;
const PLACES_NAMED = 8;
/** Labels that say where a node stands, the narrowest first. A key's prefix, as Kubernetes has them, is ignored. */
const PLACE_LABELS = ['chassis', 'rack', 'cabinet', 'switch', 'row', 'room', 'zone', 'site', 'region'];

const LOOK_ALIKES: Record<string, string> = { '<': '‹', '>': '›', '@': '(at)', '＠': '(at)', '://': '[:]//' };

/** Text that can mention nobody, open no tag or link, and start no line of its own, in any service. */
export function inert(text: string): string {
  return printable(text).replace(/[<>@＠]|:\/\//g, (found) => LOOK_ALIKES[found]!);
}

/** Cuts between characters, to at most so many bytes of UTF-8. */
export function cutToBytes(text: string, bytes: number): string {
  if (Buffer.byteLength(text) <= bytes) return text;
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(bytes - Buffer.byteLength('…')));
  return `${text.slice(0, read)}…`;
}

export const clipped = (text: string, bytes: number = LINE_BYTES): string => cutToBytes(inert(text), bytes);

export interface Section {
  heading: string;
  lines: string[];
}

/** One message for people. The first section's heading is its title. */
export interface Digest {
  sections: Section[];
  footer: string[];
  link: string;
}

function shared(findings: Finding[], read: (finding: Finding) => string | undefined): string | undefined {
  const first = read(findings[0]!);
  return first && findings.every((finding) => read(finding) === first) ? first : undefined;
}

function placesOf([first]: Finding[]): [noun: string, read: (finding: Finding) => string | undefined][] {
  const keys = Object.keys(first!.nodeLabels);
  const labelled = PLACE_LABELS.flatMap((noun) => {
    const key = keys.find((candidate) => candidate.toLowerCase().split('/').at(-1) === noun);
    return key === undefined ? [] : [{ noun, key }];
  });
  return [
    ...labelled.map(({ noun, key }): [string, (finding: Finding) => string | undefined] => [
      noun,
      ({ nodeLabels }) => labelOf(nodeLabels, key),
    ]),
    ['pool', ({ pool }) => pool],
  ];
}

/** Such as " in rack r4", or " in 3 racks". */
function whereOf(findings: Finding[]): string {
  const [noun, read] = placesOf(findings)[0]!;
  const places = new Set(findings.map(read));
  if (!places.has(undefined) && !places.has('') && places.size > 1) return ` in ${places.size} ${pluralOf(noun)}`;
  const [found] = placesOf(findings).flatMap(([name, value]) => {
    const place = shared(findings, value);
    return place ? ` in ${name} ${place}` : [];
  });
  return found ?? '';
}

const pluralOf = (noun: string): string => ({ chassis: 'chassis', switch: 'switches' })[noun] ?? `${noun}s`;

/** Such as "37 nodes silent in rack r4". The findings are of one kind. */
function headlineOf(findings: Finding[]): string {
  const { kind, title, node } = findings[0]!;
  const nodes = new Set(findings.flatMap((finding) => finding.node || []));
  const on = nodes.size > 1 ? ` on ${nodes.size} nodes` : nodes.size === 1 ? ` on ${[...nodes][0]}` : '';
  const single = title.includes(node) ? title : title + on;
  const several = kind === 'node-down' ? `${nodes.size} nodes silent` : `${findings.length} × ${kind}${on}`;
  const simulated = findings.every((finding) => finding.simulated) ? ' (simulated)' : '';
  const where = whereOf(findings);
  return clipped(
    (findings.length === 1 ? single + (where && `,${where}`) : several + where) + simulated,
    HEADING_BYTES,
  );
}

/** Such as "By rack: r1 50, r2 48", for each kind of place in which the findings differ. */
function spreadOf(findings: Finding[]): string[] {
  const places = placesOf(findings);
  return [...new Set([places[0]!, places.at(-1)!])].flatMap(([noun, read]) => {
    const groups = [...groupBy(findings, (finding) => read(finding) || 'none')].sort(([a], [b]) => (a < b ? -1 : 1));
    if (groups.length < 2) return [];
    const named = groups.slice(0, PLACES_NAMED).map(([place, some]) => `${place} (${some.length})`);
    const rest = groups.length > PLACES_NAMED ? `, and ${groups.length - PLACES_NAMED} more` : '';
    return clipped(`By ${noun}: ${named.join(', ')}${rest}`, HEADING_BYTES);
  });
}

export function jobsOf({ jobs, jobsLeftOut = 0 }: Finding): string {
  const names = jobs.map(({ id, name, owner }) => {
    const job = clipped(name || id || 'unmanaged use', NAME_BYTES);
    return owner ? `${job} (${clipped(owner, NAME_BYTES)})` : job;
  });
  const distinct = [...new Set(names)];
  const more = Math.max(0, distinct.length - JOBS_NAMED) + jobsLeftOut;
  return distinct.slice(0, JOBS_NAMED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

function lineOf(tracked: Tracked, nowMs: number): string {
  const { finding, endedMs } = tracked;
  const { node, message, sinceMs, happenedMs, id } = finding;
  const spanTo = (endMs: number, fromMs: number): string =>
    formatDuration(floorTo(Math.max(0, endMs - fromMs), SECOND_MS));
  const when =
    happenedMs !== undefined
      ? `${spanTo(nowMs, happenedMs)} ago`
      : endedMs === undefined
        ? `for ${spanTo(nowMs, sinceMs)}`
        : `lasted ${spanTo(endedMs, sinceMs)}, ended ${spanTo(nowMs, endedMs)} ago`;
  const facts = [when, isOpen(tracked) ? `id ${inert(id)}` : isTold(tracked) ? '' : 'not told before'].filter(Boolean);
  const jobs = jobsOf(finding);
  const what = clipped(message.includes(node) ? message : `${node}: ${message}`, HEADING_BYTES + NAME_BYTES);
  return cutToBytes(`- ${what} (${facts.join('; ')})${jobs && `. Jobs: ${jobs}`}`, 2 * LINE_BYTES);
}

export function severityOf(some: Tracked[]): string {
  return SEVERITIES[worstRankOf(some)] ?? 'warning';
}

export function sectionOf(state: string, some: Tracked[], nowMs: number): Section {
  const order = ({ finding: a }: Tracked, { finding: b }: Tracked): number =>
    severityRank(b.severity) - severityRank(a.severity) || a.node.localeCompare(b.node, 'en', { numeric: true });
  return {
    heading: `Poolstat ${state}: ${headlineOf(some.map(({ finding }) => finding))}`,
    lines: some.toSorted(order).map((tracked) => lineOf(tracked, nowMs)),
  };
}

/** What to do about some open findings. */
export function adviceOf(findings: Finding[]): string[] {
  const { nextStep, node } = findings[0]!;
  const isCommon = node === '' || shared(findings, (finding) => finding.nextStep) !== undefined;
  const advice =
    nextStep && clipped(`Next step${isCommon ? '' : `, as for ${node}`}: ${nextStep}`, HEADING_BYTES + NAME_BYTES);
  return [...spreadOf(findings), advice].filter(Boolean);
}

/** The page of their node, or else of their pool. */
export function linkTo(dashboardUrl: string, findings: Finding[]): string {
  const [node, pool] = [shared(findings, (one) => one.node), shared(findings, (one) => one.pool)];
  if (node) return `${dashboardUrl}#/nodes/${encodeURIComponent(node)}`;
  if (pool) return `${dashboardUrl}#/pool?pool=${encodeURIComponent(pool)}`;
  return findings.some((one) => one.node !== '') ? `${dashboardUrl}#/nodes` : dashboardUrl;
}

export const titleOf = ({ sections }: Digest): string => sections[0]!.heading;

/** All but the link, with as many of each section's lines as fit, and a count of the rest. */
export function textOf({ sections, footer }: Digest, maxBytes: number, maxLines: number): string {
  for (let shown = maxLines; ; shown = Math.floor(shown * 0.9)) {
    const parts = sections.map(({ heading, lines }) => {
      const rest = lines.length > shown ? [`… ${counted(lines.length - shown, 'finding')} not shown`] : [];
      return [heading, ...lines.slice(0, shown), ...rest].join('\n');
    });
    const text = [...parts, footer.join('\n')].filter(Boolean).join('\n\n');
    if (shown === 0 || Buffer.byteLength(text) <= maxBytes) return cutToBytes(text, maxBytes);
  }
}

export function textWithLink(digest: Digest, maxBytes: number, maxLines: number = 20): string {
  const link = `\n${cutToBytes(digest.link, maxBytes / 4)}`;
  return textOf(digest, maxBytes - Buffer.byteLength(link), maxLines) + link;
}
