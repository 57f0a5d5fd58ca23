import type { FieldChange } from '../../../proto/generated/poolstat/v1/groups.js';
import type { Definition } from './definition.js';
import { formatPath, type Path } from './findings.js';

function* leavesOf(value: unknown, path: Path): Generator<[path: string, json: string]> {
  const isSetting = path[0] === 'EngineParams' && path.length === 2;
  if (typeof value !== 'object' || value === null || isSetting) yield [formatPath(path), JSON.stringify(value)];
  else if (Array.isArray(value)) for (const [at, item] of value.entries()) yield* leavesOf(item, [...path, at]);
  else for (const [key, member] of Object.entries(value)) yield* leavesOf(member, [...path, key]);
}

/** The fields in which two definitions differ. UpdateTime follows from a change, and is not one. */
export function diffDefinitions(before: Definition | undefined, after: Definition | undefined): FieldChange[] {
  const [was, is] = [new Map(leavesOf(before ?? {}, [])), new Map(leavesOf(after ?? {}, []))];
  return [...new Set([...is.keys(), ...was.keys()])]
    .map((path) => ({ path, before: was.get(path), after: is.get(path) }))
    .filter((field) => field.before !== field.after && field.path !== 'UpdateTime');
}
