import { readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { writeFileAtomically } from '../../common/data-dir.js';
import { errnoOf, messageOf } from '../../common/errors.js';
import type { Logger } from '../../common/log.js';
import { type Vendor, VENDOR_IDS } from '../../common/vendors.js';
import { DeviceFacts, Fault } from '../../proto/generated/poolstat/v1/report.js';
import type { XidState } from './nvidia/xid-faults.js';
import type { RosterState } from './roster.js';

const VERSION = 1;
const FILE_NAME = 'devices.json';

export interface DeviceState {
  rosters: Partial<Record<Vendor, RosterState>>;
  xids?: XidState;
  /** Unix milliseconds. */
  pausedUntilMs?: number;
}

function revive(text: string): DeviceState {
  const { version, rosters, xids, pausedUntilMs } = JSON.parse(text) as DeviceState & { version: unknown };
  if (version !== VERSION) throw new Error(`its format is version ${String(version)}, not ${VERSION}`);
  const roster = (saved: RosterState | undefined): RosterState | undefined =>
    saved && {
      devices: saved.devices.map(({ facts, anonymous, faults }) => ({
        facts: DeviceFacts.create(facts),
        anonymous,
        faults: faults.map((fault) => Fault.create(fault)),
      })),
      fault: saved.fault && Fault.create(saved.fault),
      unlistedFault: saved.unlistedFault && Fault.create(saved.unlistedFault),
      acceptedCards: saved.acceptedCards && [...saved.acceptedCards],
    };
  return {
    rosters: Object.fromEntries(VENDOR_IDS.map((vendor) => [vendor, roster(rosters[vendor])])),
    xids: xids && { ...xids, held: [...xids.held] },
    pausedUntilMs,
  };
}

/** For `doctor`, which writes nothing. Where the file cannot be read, no card counts as accepted. */
export function acceptedCardsIn(dataDir: string, vendor: Vendor): string[] {
  try {
    return revive(readFileSync(join(dataDir, FILE_NAME), 'utf8')).rosters[vendor]?.acceptedCards ?? [];
  } catch {
    return [];
  }
}

/** devices.json in the data folder. With no folder, nothing is read or kept. */
export class StateFile {
  private readonly path: string | undefined;
  private saved = '';

  constructor(
    dataDir: string | undefined,
    private readonly log: Logger,
  ) {
    this.path = dataDir === undefined ? undefined : join(dataDir, FILE_NAME);
  }

  load(): DeviceState {
    if (this.path === undefined) return { rosters: {} };
    try {
      this.saved = readFileSync(this.path, 'utf8');
      return revive(this.saved);
    } catch (error) {
      if (errnoOf(error) !== 'ENOENT') this.setAside(this.path, error);
      return { rosters: {} };
    }
  }

  /** Writes only what has changed. Returns why it could not, if it could not. */
  save(state: DeviceState): string | undefined {
    if (this.path === undefined) return undefined;
    const text = JSON.stringify({ version: VERSION, ...state });
    try {
      if (text !== this.saved) writeFileAtomically(this.path, text);
      this.saved = text;
      return undefined;
    } catch (error) {
      return `cannot write ${this.path} (${errnoOf(error) ?? messageOf(error)}), so a restart may repeat fault events`;
    }
  }

  private setAside(path: string, error: unknown): void {
    this.log.warn(`cannot use ${path}, so the known devices start afresh`, { reason: messageOf(error) });
    try {
      renameSync(path, `${path}.unreadable`);
    } catch {
      // The next save says what is wrong with the folder.
    }
  }
}
