import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isPair,
  isSeq,
  LineCounter,
  parseAllDocuments,
  stringify,
  visit,
} from 'yaml';
import { invalid, messageOf } from '../../../common/errors.js';
import { decodeText } from '../../../common/text-file.js';
import { typingHint } from '../../../common/typing-hints.js';
import { type Definition, type Given, readDefinition } from './definition.js';
import { Findings, type Path } from './findings.js';
import { attempt, integer, isObject, normaliseKey, type Reader, record, text } from './readers.js';

/** The groups of a file, with what an export says about where they came from. */
export interface GroupsDocument {
  groups: Given[];
  pool?: string;
  revision?: number;
  findings: Findings;
}

const asIs: Reader = (value) => value;
const envelope = record({ Pool: text, Revision: integer(), RequestId: text, GroupsInfo: asIs, Groups: asIs });
const LIST_KEYS = ['GroupsInfo', 'Groups'] as const;

/** Reads YAML or JSON: a group, a list of groups, an export, or a saved DescribeDBResourceGroup response. */
export function parseDocument(source: string, name: string): GroupsDocument {
  const lines = new LineCounter();
  const options = { lineCounter: lines, prettyErrors: false, merge: true, logLevel: 'error' } as const;
  // A program may send a file just as it read it, with its byte-order mark.
  const parsed = parseAllDocuments(decodeText(Buffer.from(source)), options);
  const lineAt = (offset: number): string => `${name}, line ${lines.linePos(offset).line}`;

  const parts: { document: Document.Parsed; data: unknown }[] = [];
  for (const document of parsed) {
    const [error] = document.errors;
    if (error) throw invalid(`${lineAt(error.pos[0])}: ${error.message}${typingHint(source)}`);
    keepScalarsAsTyped(document);
    try {
      const data: unknown = document.toJS();
      if (data !== null) parts.push({ document, data });
    } catch (caught) {
      throw invalid(`${name}: ${messageOf(caught)}`);
    }
  }
  if (parts.length === 0) throw invalid(`${name} holds no groups`);

  // With several documents in the file, a path starts with the document's position.
  const several = parts.length > 1;
  const findings: Findings = new Findings((path) => {
    if (path.length === 0 && (several || read.groups.length > 0)) return '';
    const { document } = parts[several ? (path[0] as number) : 0]!;
    return lineAt(offsetOf(document, several ? path.slice(1) : path));
  });
  const read: GroupsDocument = { groups: [], findings };
  parts.forEach(({ data }, at) => readPart(data, several ? [at] : [], read));
  findings.throwIfErrors();
  return read;
}

function readPart(data: unknown, path: Path, into: GroupsDocument): void {
  const { findings } = into;
  const readList = (items: unknown, at: Path): void => {
    if (!Array.isArray(items)) return findings.error(at, 'it must be a list of groups');
    items.forEach((item, index) => into.groups.push(readDefinition(item, [...at, index], findings)));
  };
  if (Array.isArray(data)) return readList(data, path);
  if (!isObject(data))
    return findings.error(path, `expected groups, with lines of the form "GroupName: NAME"${typingHint(String(data))}`);

  const keyOf = (name: string): string | undefined =>
    Object.keys(data).find((key) => normaliseKey(key) === normaliseKey(name));
  // The SDKs wrap a response's body with its headers and status.
  const body = keyOf('body');
  if (body && keyOf('headers')) return readPart(data[body], [...path, body], into);
  if (keyOf('Code') && keyOf('RequestId'))
    return findings.error(path, 'this is a saved error response, with no groups');
  if (!LIST_KEYS.some(keyOf)) return void into.groups.push(readDefinition(data, path, findings));

  if (keyOf('RequestId')) findings.unknownKeys = 'warn';
  const fields = attempt(envelope, data, path, findings) as Record<string, unknown>;
  into.pool ??= fields.Pool as string | undefined;
  into.revision ??= fields.Revision as number | undefined;
  for (const key of LIST_KEYS) if (keyOf(key)) readList(fields[key], [...path, key]);
}

/** So that a group named 007 or 1e3 keeps its name. EngineParams may hold any value, so there the types stand. */
function keepScalarsAsTyped(document: Document.Parsed): void {
  visit(document, {
    Pair: (_position, pair) => (normaliseKey(String(pair.key)) === 'engineparams' ? visit.SKIP : undefined),
    Scalar: (_position, scalar) => {
      if (typeof scalar.value === 'number' || typeof scalar.value === 'boolean') scalar.value = scalar.source;
    },
  });
}

/** Where the value at a path stands; for one that is missing, where the nearest thing around it does. */
function offsetOf(document: Document.Parsed, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range[0] ?? 0;
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    const named = isMap(node)
      ? node.items.findLast(({ key }) => normaliseKey(String(key)) === normaliseKey(`${step}`))
      : undefined;
    const child: unknown = isSeq(node) ? node.items[step as number] : named;
    const marker = isPair(child) ? child.key : child;
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
    node = isPair(child) ? child.value : child;
  }
  return offset;
}

export function formatDocument(pool: string, revision: number, groups: Definition[], format: 'yaml' | 'json'): string {
  const data = { Pool: pool, Revision: revision, GroupsInfo: groups };
  const document = format === 'json' ? `${JSON.stringify(data, null, 2)}\n` : stringify(data, { lineWidth: 0 });
  // Terminals act on these. Only quoted strings can hold an escape, so YAML that has any gets quotes throughout.
  const unsafe = /[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;
  if (!document.match(unsafe)) return document;
  const quoted = format === 'json' ? document : stringify(data, { lineWidth: 0, defaultStringType: 'QUOTE_DOUBLE' });
  return quoted.replace(unsafe, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
