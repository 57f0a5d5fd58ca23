import { existsSync, readdirSync, statSync } from 'node:fs';
import { describeReadFailure, isAbsence, type KernelFiles } from '../host/kernel-files.js';
import type { CgroupLayout } from './cgroup-layout.js';
import { isUsersOwn, type PathRules, type Place, placeAt, type RuntimeName } from './place.js';

/** One cgroup. A path that is removed and made again is another object. */
export interface Folder {
  /** From the hierarchy's root, with a leading slash. */
  path: string;
  /** On disk, in the hierarchy where it was found. */
  location: string;
  inode: number;
  /** Its link count when its children were last listed. */
  listedLinks: number;
  children: Map<string, Folder>;
  /** The place that begins here. */
  place: Place | undefined;
  /** The nearest folder above at which a place begins. */
  wrapper: PlacedFolder | undefined;
  /** When it was made, if the scan before the one that found it shows that it was not there then. */
  bornMs: number | undefined;
  /** It was made between the latest scan and the one before. */
  isNewborn: boolean;
}

export interface PlacedFolder extends Folder {
  place: Place;
}

// A workload that manages its own cgroups can make any number.
const MAX_DEPTH = 20;
const MAX_FOLDERS = 20_000;

/** Whatever can run an allocation inside one of their containers makes its cgroup in the memory hierarchy too. */
const CONTAINER_RUNTIMES = new Set<RuntimeName | undefined>(['docker', 'podman', 'kubernetes']);

const isPlaced = (folder: Folder): folder is PlacedFolder => folder.place !== undefined;

/**
 * Follows the cgroup tree at the cost of one stat a folder. A folder's link count is its number of subfolders plus 2,
 * so while that stands and every known child is still there, no child is new and it need not be listed.
 */
export class CgroupTree {
  /** Why the latest scan may have missed allocations. */
  blindSpot: string | undefined;
  private readonly roots: Folder[];
  private placed: PlacedFolder[] = [];
  /** The paths of containers that this scan has found still there and childless. Their repeats need no look. */
  private readonly plainContainers = new Set<string>();
  private visited = 0;
  private changed = false;

  constructor(
    private readonly layout: CgroupLayout,
    private readonly files: KernelFiles,
    private readonly rules: PathRules,
  ) {
    const hierarchies = Object.values(layout);
    const separate = hierarchies.filter(({ version }) => version === 1);
    const locations = new Set((separate.length > 0 ? separate : hierarchies).map(({ folder }) => folder));
    this.roots = [...locations].map((location) => newFolder('', location));
  }

  /**
   * The folders at which a place begins, each before those inside it. The same list while none has changed.
   * It throws, and forgets nothing, when a whole hierarchy cannot be listed.
   */
  scan(): readonly PlacedFolder[] {
    this.roots.forEach(checkMounted);
    this.blindSpot = undefined;
    this.changed = false;
    this.plainContainers.clear();
    let topChanged = false;
    for (const root of this.roots) {
      // What an earlier hierarchy has gained or lost at its top decides what is followed in this one.
      if (topChanged) this.forgetRepeats(root);
      const before = [...root.children.keys()].join('/');
      this.visited = 0;
      this.visit(root, 0, false);
      if (this.visited >= MAX_FOLDERS) this.blindSpot = `there are more than ${MAX_FOLDERS} cgroups`;
      topChanged ||= before !== [...root.children.keys()].join('/');
    }
    if (!this.changed) return this.placed;
    const byPath = new Map<string, PlacedFolder>();
    const collect = (folder: Folder): void => {
      if (isPlaced(folder) && !byPath.has(folder.path)) {
        folder.wrapper &&= byPath.get(folder.wrapper.path);
        byPath.set(folder.path, folder);
      }
      folder.children.forEach(collect);
    };
    this.roots.forEach(collect);
    const placed = [...byPath.values()];
    const same = placed.length === this.placed.length && placed.every((folder, at) => folder === this.placed[at]);
    return same ? this.placed : (this.placed = placed);
  }

  /** Whether a folder of the top two levels has such a name: the trace of a scheduler that is running nothing. */
  hasFolder(pattern: RegExp): boolean {
    const has = (folder: Folder, depth: number): boolean =>
      [...folder.children].some(([name, child]) => pattern.test(name) || (depth > 1 && has(child, depth - 1)));
    return this.roots.some((root) => has(root, 2));
  }

  /** False when the folder is gone, or is no longer the same one. */
  private visit(folder: Folder, depth: number, isBorn: boolean): boolean {
    if (++this.visited > MAX_FOLDERS) return true;
    const wasChildless = folder.listedLinks === 2 && folder.children.size === 0;
    if (wasChildless && this.plainContainers.has(folder.path)) return true;
    let links: number;
    try {
      const stats = statSync(folder.location, { throwIfNoEntry: false });
      if (!stats || (folder.inode !== 0 && folder.inode !== stats.ino && depth > 0)) return false;
      if (isBorn) folder.bornMs = Math.round(stats.mtimeMs);
      folder.isNewborn = isBorn;
      folder.inode = stats.ino;
      links = stats.nlink;
    } catch (error) {
      return this.fail(folder, error) ?? true;
    }
    if (wasChildless && links === 2) {
      if (CONTAINER_RUNTIMES.has(folder.place?.runtime)) this.plainContainers.add(folder.path);
      return true;
    }
    // Some filesystems that a copied tree may be on keep no link counts.
    let stale = links !== folder.listedLinks || links < 2;
    if (!this.visitChildren(folder, depth)) stale = true;
    if (stale && depth < MAX_DEPTH) this.list(folder, links, depth, isBorn || folder.listedLinks > 0);
    return true;
  }

  /** False when one has gone. */
  private visitChildren({ children }: Folder, depth: number): boolean {
    const before = children.size;
    children.forEach((child, name) => {
      if (!this.visit(child, depth + 1, false)) children.delete(name);
    });
    this.changed ||= children.size < before;
    return children.size === before;
  }

  private list(folder: Folder, links: number, depth: number, areBorn: boolean): void {
    let names: string[] = [];
    try {
      const entries = links === 2 ? [] : readdirSync(folder.location, { withFileTypes: true });
      names = entries.filter((entry) => entry.isDirectory()).map(({ name }) => name);
    } catch (error) {
      folder.listedLinks = 0;
      return this.fail(folder, error);
    }
    // What was listed, not what stat saw before: a child may have come or gone in between.
    folder.listedLinks = names.length + 2;
    const parents = folder.path.split('/').slice(1);
    const wrapper = isPlaced(folder) ? folder : folder.wrapper;
    for (const name of names) {
      if (folder.children.has(name) || (depth === 0 && this.isFollowedElsewhere(folder, name))) continue;
      const child = newFolder(`${folder.path}/${name}`, `${folder.location}/${name}`);
      child.place = placeAt({ name, parents, outer: wrapper?.place }, this.rules);
      child.wrapper = wrapper;
      this.changed = true;
      if (this.visited < MAX_FOLDERS && this.visit(child, depth + 1, areBorn)) folder.children.set(name, child);
      else folder.listedLinks = 1;
    }
  }

  /** A workload can close its own folders to us, and that hides no allocation. */
  private fail(folder: Folder, error: unknown): undefined {
    const isWorkloads = folder.place || folder.wrapper || isUsersOwn(folder.path.split('/'));
    if (isWorkloads || isAbsence(error)) return this.files.fail(folder.location, error);
    this.blindSpot = describeReadFailure(folder.location, error);
    return undefined;
  }

  private forgetRepeats(root: Folder): void {
    for (const name of root.children.keys()) if (this.isFollowedElsewhere(root, name)) root.children.delete(name);
    root.listedLinks = 0;
  }

  /**
   * The v1 hierarchies mostly repeat one another, and only those of memory and CPU time are followed whole.
   * Slurm joins only those that its plugins use, and raw_exec before Nomad 1.7 only the freezer.
   */
  private isFollowedElsewhere(root: Folder, name: string): boolean {
    const { cpuacct, freezer } = this.layout;
    if (root.location === cpuacct?.folder || name.startsWith('slurm')) return false;
    if (root.location === freezer?.folder && name === 'nomad') return false;
    return this.roots.slice(0, this.roots.indexOf(root)).some((earlier) => earlier.children.has(name));
  }
}

/** A hierarchy's root always holds files. An empty folder is only the point where it was mounted. */
function checkMounted({ location, inode, listedLinks }: Folder): void {
  let names: string[];
  try {
    const { ino, nlink } = statSync(location);
    if (ino === inode && nlink === listedLinks && (nlink > 2 || existsSync(`${location}/cgroup.procs`))) return;
    names = readdirSync(location);
  } catch (error) {
    throw new Error(describeReadFailure(location, error), { cause: error });
  }
  if (names.length === 0) throw new Error(`no cgroups are mounted at ${location}`);
}

function newFolder(path: string, location: string): Folder {
  const unplaced = { place: undefined, wrapper: undefined, bornMs: undefined, isNewborn: false };
  return { path, location, inode: 0, listedLinks: 0, children: new Map(), ...unplaced };
}

/** The processes in a cgroup and below it, lowest first. Undefined when its list cannot be read. */
export function processesIn(files: KernelFiles, folder: Folder): number[] | undefined {
  const own = files.read(`${folder.location}/cgroup.procs`);
  const below = [...folder.children.values()].flatMap((child) => processesIn(files, child) ?? []);
  if (own === undefined && below.length === 0) return undefined;
  return [...(own?.match(/\d+/g) ?? []).map(Number), ...below].sort((a, b) => a - b);
}
