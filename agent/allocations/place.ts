export type RuntimeName = 'nomad' | 'kubernetes' | 'slurm' | 'docker' | 'podman' | 'systemd';

/** The allocation, and perhaps the task, that a cgroup belongs to. */
export interface Place {
  runtime: RuntimeName;
  /** As the path spells it: no node name is added. */
  id: string;
  /** Undefined for a cgroup that covers the whole allocation. */
  task?: string;
  /** The id is only the cgroup's own, and the allocation's must be found another way. */
  anonymous?: boolean;
  /** It holds a part of the container with this id, and belongs wherever that container does. `runtime` means nothing. */
  annex?: boolean;
}

/** One folder of a cgroup path. */
export interface Segment {
  name: string;
  /** The folders above it, outermost first. */
  parents: readonly string[];
  /** Where the folders above it belong. */
  outer: Place | undefined;
  isChosenUnit: (unit: string) => boolean;
}

/** Gives the place that begins at this folder, if one does. */
export type MatchSegment = (segment: Segment) => Omit<Place, 'runtime'> | undefined;

/** How to read cgroup paths. The runtimes are passed in, as they themselves build on what reads paths. */
export interface PathRules {
  /** The first that knows a folder gets it. */
  runtimes: readonly { name: RuntimeName; match: MatchSegment }[];
  isChosenUnit: Segment['isChosenUnit'];
}

/** Under a user's own service manager, that user can give a cgroup any name. */
export function isUsersOwn(parents: readonly string[]): boolean {
  return parents.some((name) => /^user@\d+\.service$/.test(name));
}

/** The place that begins at this folder. Undefined when it merely continues its parent's. */
export function placeAt(folder: Omit<Segment, 'isChosenUnit'>, rules: PathRules): Place | undefined {
  const { outer } = folder;
  const segment = { ...folder, isChosenUnit: rules.isChosenUnit };
  for (const runtime of rules.runtimes) {
    const match = runtime.match(segment);
    if (!match) continue;
    // On v1 a container that mounts the host's tree repeats its own path inside itself.
    const repeated = outer?.runtime === runtime.name && outer.id === match.id && match.task === undefined;
    return repeated ? undefined : { runtime: runtime.name, ...match };
  }
  // Unless sandbox_cgroup_only is set, Kata keeps all of a VM but its vCPU threads apart, and with it the VM's memory.
  const isKata = /^(kata_overhead|vc)(\.slice)?$/.test(folder.parents.at(-1) ?? '');
  const sandbox = isKata ? /^(?:[\w-]+[-_])?([0-9a-f]{64})(?:\.scope)?$/.exec(folder.name)?.[1] : undefined;
  return sandbox === undefined ? undefined : { runtime: 'kubernetes', id: sandbox, annex: true };
}

/** Every place along a path, outermost first. */
function placesOnPath(path: string, rules: PathRules): Place[] {
  const names = path.split('/').filter((name) => name !== '');
  const places: Place[] = [];
  names.forEach((name, depth) => {
    const place = placeAt({ name, parents: names.slice(0, depth), outer: places.at(-1) }, rules);
    if (place) places.push(place);
  });
  return places;
}

/**
 * The places of a path, or of /proc/PID/cgroup ("ID:CONTROLLERS:PATH" lines), outermost first.
 * A process's lines can disagree, as a runtime joins only some hierarchies: the most specific one wins.
 */
export function placesOfText(text: string, rules: PathRules): Place[] {
  let best: Place[] = [];
  let bestRank = 0;
  for (const line of text.split(/[\r\n]+/)) {
    const [, controllers, path = ''] = /^(?:\d+:([^:/]*):)?(.*?)(?: \(deleted\))?$/s.exec(line.trim()) ?? [];
    const places = placesOnPath(path, rules);
    if (places.length === 0) continue;
    const specific = places.filter((place) => place.runtime !== 'systemd' && !place.anonymous && !place.annex).length;
    // Beside v1 lines, the v2 line may name only the daemon that started the process.
    const rank = 4 * specific + (places.at(-1)?.runtime === 'systemd' ? 0 : 2) + (controllers === '' ? 0.5 : 1);
    if (rank > bestRank) [best, bestRank] = [places, rank];
  }
  return best;
}
