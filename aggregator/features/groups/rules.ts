import { DEFAULT_GROUP, type GroupRule } from '../../model/policy.js';
import { type Definition, sameName, usersOf } from './definition.js';

/** One hand-over, wherever it is written. `index` is its place in its holder's Rules. */
export interface HandOver {
  source: string;
  target: string;
  afterMs: number;
  holder: Definition;
  index: number;
}

export function handOversOf(definitions: Definition[]): HandOver[] {
  return definitions.flatMap((holder) =>
    (holder.Rules ?? []).map(({ GroupName, QueryTime, TargetGroupName }, index) => ({
      source: GroupName || holder.GroupName,
      target: TargetGroupName,
      afterMs: Number(QueryTime),
      holder,
      index,
    })),
  );
}

/** The hand-overs of one loop, in order, if there is any. */
export function findLoop(handOvers: HandOver[]): HandOver[] | undefined {
  const bySource = new Map<string, HandOver[]>();
  for (const handOver of handOvers) {
    const source = handOver.source.toLowerCase();
    bySource.set(source, [...(bySource.get(source) ?? []), handOver]);
  }
  const cleared = new Set<string>();
  for (const first of bySource.keys()) {
    // A walk with a stack of its own: a chain may be longer than the call stack is deep.
    const walk = [{ name: first, tried: 0 }];
    const depths = new Map([[first, 0]]);
    while (walk.length > 0) {
      const step = walk.at(-1)!;
      const next = cleared.has(step.name) ? undefined : bySource.get(step.name)?.[step.tried++]?.target.toLowerCase();
      if (next === undefined) {
        cleared.add(step.name);
        depths.delete(walk.pop()!.name);
      } else if (depths.has(next)) {
        return walk.slice(depths.get(next)).map(({ name, tried }) => bySource.get(name)![tried - 1]!);
      } else depths.set(next, walk.push({ name: next, tried: 0 }) - 1);
    }
  }
  return undefined;
}

/** What ingest needs of some definitions, which must be in their stored order. Rules that name no group are left out. */
export function toGroupRules(definitions: Definition[]): GroupRule[] {
  if (definitions.length === 0) return [];
  const groups: GroupRule[] = definitions.map((definition) => ({
    name: definition.GroupName,
    users: usersOf(definition),
    handOvers: [],
  }));
  if (!groups.some(({ name }) => name === DEFAULT_GROUP))
    groups.push({ name: DEFAULT_GROUP, users: [], handOvers: [] });
  for (const { source, target, afterMs } of handOversOf(definitions)) {
    const [from, to] = [source, target].map((wanted) => groups.find(({ name }) => sameName(name, wanted)));
    if (from && to) from.handOvers.push({ afterMs, target: to.name });
  }
  return groups;
}
