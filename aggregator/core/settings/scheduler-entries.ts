import { invalid, messageOf, quote } from '../../../common/errors.js';
import { checkPoolName, nearest } from '../../../common/names.js';
import { asBoolean, asChoice, asText } from '../../../common/setting-types.js';
import { checkSchedulerName, MAX_SOURCES, SCHEDULER_KINDS, type SchedulerKind } from '../../model/schedulers.js';

/** The message does not quote it, as an address can hold a password. */
export function asHttpUrl(text: string): string {
  const url = text.trim();
  if (/^https?:\/\/[^\s/][^\s,]*$/i.test(url) && URL.canParse(url)) return new URL(url).href;
  throw invalid('expected one http:// or https:// address, such as http://10.0.0.5:8080/metrics');
}

/** The keys of an entry, besides `metrics`. */
const KEYS = {
  name: (text: string) => checkSchedulerName(text.trim()),
  kind: asChoice(SCHEDULER_KINDS),
  pool: (text: string) => checkPoolName(text.trim()),
  kubeconfig: asText,
  schedulerName: asText,
  nomadAddress: asHttpUrl,
  squeue: asText,
  slurmConf: asText,
  ownerLabel: asText,
  tokenFile: asText,
  caFile: asText,
  certFile: asText,
  keyFile: asText,
  serverName: asText,
  skipVerify: asBoolean,
};
type Key = keyof typeof KEYS;
type Given = { [Name in Key]?: ReturnType<(typeof KEYS)[Name]> } & { metrics: string[] };

/** One scheduler of the settings file. */
export type SchedulerEntry = Given & { name: string };

const OBJECT_SOURCES: [key: Key, kinds: SchedulerKind[]][] = [
  ['kubeconfig', ['volcano', 'kube-scheduler']],
  ['nomadAddress', ['nomad']],
  ['squeue', ['slurm']],
];

const spelled = (key: string): string => key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
const plain = (key: string): string => key.toLowerCase().replace(/[-_ ]/g, '');
const isBlank = (data: unknown): boolean => data === null || (typeof data === 'string' && /^(|~|null)$/i.test(data));

function readKeys(data: unknown): Given {
  if (typeof data !== 'object' || data === null || Array.isArray(data))
    throw invalid('expected lines of the form "key: value"');
  const known = [...(Object.keys(KEYS) as Key[]), 'metrics' as const];
  const given = new Map<string, unknown>();
  for (const [typed, value] of Object.entries(data) as [string, unknown][]) {
    const key = known.find((candidate) => plain(candidate) === plain(typed));
    if (!key) {
      const suggestion = nearest(typed, known.map(spelled));
      const hint = suggestion ? `did you mean ${quote(suggestion)}?` : `the keys are ${known.map(spelled).join(', ')}`;
      throw invalid(`unknown key ${quote(typed)}; ${hint}`);
    }
    if (given.has(key)) throw invalid(`${spelled(key)} is given twice`);
    if (isBlank(value)) continue;
    try {
      const texts: unknown[] = key === 'metrics' && Array.isArray(value) ? value : [value];
      if (!texts.every((text) => typeof text === 'string')) throw invalid('expected a plain value');
      given.set(key, key === 'metrics' ? [...new Set(texts.map(asHttpUrl))] : KEYS[key](texts[0]!));
    } catch (error) {
      throw invalid(`${spelled(key)}: ${messageOf(error)}`);
    }
  }
  return { metrics: [], ...Object.fromEntries(given) };
}

function readEntry(data: unknown): SchedulerEntry {
  const given = readKeys(data);
  const objectSources = OBJECT_SOURCES.filter(([key]) => given[key] !== undefined);
  const implied = objectSources.find(([, kinds]) => kinds.length === 1)?.[1][0];
  const kind = given.kind ?? implied ?? SCHEDULER_KINDS.find((candidate) => candidate === given.name);
  for (const [key, kinds] of objectSources) {
    if (!kind || !kinds.includes(kind)) throw invalid(`${spelled(key)} needs the kind ${kinds.join(' or ')}`);
  }
  if (objectSources.length + given.metrics.length === 0) {
    throw invalid('it has no source: give metrics, kubeconfig, nomad-address or squeue');
  }
  if (given.metrics.length >= MAX_SOURCES) throw invalid(`metrics can have at most ${MAX_SOURCES - 1} addresses`);
  if (!given.certFile !== !given.keyFile) throw invalid('cert-file and key-file go together');
  const name = given.name ?? kind;
  if (!name) throw invalid('give it a name or a kind');
  return { ...given, name, kind };
}

export function readEntries(data: unknown): SchedulerEntry[] {
  if (data === undefined) return [];
  if (!Array.isArray(data)) throw invalid('expected a list, each of whose entries begins with "- "');
  const entries: SchedulerEntry[] = [];
  for (const [at, item] of data.entries()) {
    try {
      entries.push(readEntry(item));
    } catch (error) {
      throw invalid(`entry ${at + 1}: ${messageOf(error)}`);
    }
  }
  return entries;
}
