import type { PlacedFolder } from './cgroup-tree.js';
import type { Cgroup } from './cgroups.js';
import type { Place, RuntimeName } from './place.js';
import type { Description, Found } from './runtimes/runtime.js';

/** The cgroups of one allocation. */
export interface Group {
  runtime: RuntimeName;
  /** As its cgroups spell it. */
  id: string;
  description: Description | undefined;
  /** Those that lie in no other of the group, and so add up to its use. */
  tops: Member[];
  /** Whether one of them covers the allocation, and not just a task. */
  hasWhole: boolean;
  tasks: Map<string, Member[]>;
  /** The allocation that it runs inside. */
  wrapper: Group | undefined;
}

export interface Member {
  cgroup: Cgroup;
  group: Group;
  task: string | undefined;
  wrapper: Member | undefined;
  /** Other allocations' cgroups inside it, whose use is theirs. */
  nested: Cgroup[];
}

export interface Grouping {
  groups: Group[];
  /** For each runtime, what to ask it about. */
  found: Map<RuntimeName, Found[]>;
  /** By `placeKey` of a cgroup's own place. */
  members: Map<string, Member>;
}

type Describe = (runtime: RuntimeName, id: string) => Description | undefined;

const MAX_TASK_NAME = 256;
/** A job can make any number of steps. Those beyond this are added up as one. */
const MAX_TASKS = 256;

const allocationKey = ({ runtime, id }: Place): string => `${runtime}/${id}`;
export const placeKey = (place: Place): string => `${allocationKey(place)}/${place.task ?? ''}`;

/** The subtree that a user or a container manages for itself, and in which it can give a cgroup any name. */
function realmOf({ path, place, wrapper }: PlacedFolder): string {
  while (wrapper && (wrapper.place.runtime === 'systemd' || wrapper.place.id === place.id)) wrapper = wrapper.wrapper;
  return wrapper?.path ?? /^.*?\/user@\d+\.service(?=\/)/.exec(path)?.[0] ?? '';
}

/** Leaves out cgroups that bear the name of an allocation in a realm nearer the host's. */
function withoutImpostors(cgroups: readonly Cgroup[]): Cgroup[] {
  const realms = new Map<string, string>();
  for (const { folder } of cgroups) {
    const [key, realm] = [allocationKey(folder.place), realmOf(folder)];
    if (realm.length < (realms.get(key)?.length ?? Infinity)) realms.set(key, realm);
  }
  const genuine = cgroups.filter(({ folder }) => realms.get(allocationKey(folder.place)) === realmOf(folder));
  // Users' own come last, so that they neither take another's id nor crowd others out of a report.
  const isOwn = ({ folder }: Cgroup): boolean => folder.path.includes('/user@');
  return [...genuine.filter((cgroup) => !isOwn(cgroup)), ...genuine.filter(isOwn)];
}

/** Each cgroup with its place. An annex takes its container's, and is left out when that container is not ours. */
function withAnnexesPlaced(cgroups: readonly Cgroup[]): [Cgroup, Place][] {
  const placed = cgroups
    .filter(({ folder }) => !folder.place.annex)
    .map((one): [Cgroup, Place] => [one, one.folder.place]);
  const annexes = cgroups.flatMap((annex): [Cgroup, Place][] => {
    const { place } = annex.folder;
    if (!place.annex) return [];
    const container = placed.find(
      ([{ folder }, { id, task }]) => (task ?? id) === place.id && realmOf(folder) === realmOf(annex.folder),
    );
    return container ? [[annex, container[1]]] : [];
  });
  return [...placed, ...annexes];
}

/** Sorts cgroups, outer ones first, into allocations. */
export function groupCgroups(cgroups: readonly Cgroup[], describe: Describe): Grouping {
  const groups = new Map<string, Group>();
  const found = new Map<string, Found & { runtime: RuntimeName; cgroups: Cgroup[] }>();
  const byFolder = new Map<PlacedFolder, Member>();
  const members = new Map<string, Member>();

  for (const [cgroup, own] of withAnnexesPlaced(withoutImpostors(cgroups))) {
    const place = describe(own.runtime, own.id)?.partOf ?? own;
    for (const asked of new Set([own, place])) {
      const entry = found.get(allocationKey(asked)) ?? { runtime: asked.runtime, id: asked.id, cgroups: [] };
      entry.cgroups.push(cgroup);
      found.set(allocationKey(asked), entry);
    }
    const { runtime, id } = place;
    const description = describe(runtime, id);
    if (description?.ended) continue;

    let outer = cgroup.folder.wrapper;
    while (outer && !byFolder.has(outer)) outer = outer.wrapper;
    const wrapper = outer && byFolder.get(outer);
    const group: Group = groups.get(allocationKey(place)) ?? {
      runtime,
      id,
      description,
      tops: [],
      hasWhole: false,
      tasks: new Map(),
      wrapper: wrapper?.group,
    };
    groups.set(allocationKey(place), group);
    let task = place.task && shortName(description?.taskNames?.get(place.task) ?? place.task);
    if (task !== undefined && group.tasks.size >= MAX_TASKS && !group.tasks.has(task)) task = 'others';
    const member: Member = { cgroup, group, task, wrapper, nested: [] };
    byFolder.set(cgroup.folder, member);
    members.set(placeKey(cgroup.folder.place), member);

    if (wrapper?.group !== group) {
      group.tops.push(member);
      group.hasWhole ||= task === undefined;
      for (let above = wrapper; above && above.group === wrapper?.group; above = above.wrapper)
        above.nested.push(cgroup);
    }
    const isInTask = wrapper?.group === group && wrapper.task !== undefined;
    if (task !== undefined && !isInTask) group.tasks.set(task, [...(group.tasks.get(task) ?? []), member]);
  }

  const byRuntime = new Map<RuntimeName, Found[]>();
  for (const entry of found.values()) {
    if (!byRuntime.has(entry.runtime)) byRuntime.set(entry.runtime, []);
    byRuntime.get(entry.runtime)!.push(entry);
  }
  return { groups: [...groups.values()], found: byRuntime, members };
}

/** A container's id as its tools print it. */
function shortName(task: string): string {
  return task.slice(0, /^[0-9a-f]{64}$/.test(task) ? 12 : MAX_TASK_NAME);
}
