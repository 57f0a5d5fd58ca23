import { PoolstatError } from '../../common/errors.js';
import type { Call } from './service.js';

const MAX_RUNNING = 4;
/** One place is always left for somebody else. */
const MAX_RUNNING_PER_CALLER = MAX_RUNNING - 1;
/** Running, waiting, and streams between two messages. */
export const MAX_OPEN_PER_CALLER = 256;

interface Account {
  open: number;
  running: number;
  waiting: Set<() => void>;
}

/** A heavy query's place in the queue, until it is closed. */
export interface Ticket {
  /** Waits for a turn, and holds it while `work` runs. If the caller goes first, `work` never starts. */
  inTurn<Result>(work: () => Promise<Result>): Promise<Result>;
  close(): void;
}

/** Bounds the heavy queries that run at once. The rest wait, and callers take turns. */
export class QueryQueue {
  /** Whoever was served longest ago is first. */
  private readonly accounts = new Map<string, Account>();
  private running = 0;

  get counts(): { running: number; waiting: number } {
    const waiting = [...this.accounts.values()].reduce((sum, account) => sum + account.waiting.size, 0);
    return { running: this.running, waiting };
  }

  open({ caller, peer, signal }: Call): Ticket {
    // Without keys, a host is the nearest thing to a caller. gRPC gives its address with a port.
    const name = caller.id ? `key ${caller.id}` : peer.replace(/(?<=\.\d+|\]):\d+$/, '');
    const account = this.accounts.get(name) ?? { open: 0, running: 0, waiting: new Set() };
    if (account.open >= MAX_OPEN_PER_CALLER) {
      const message = `${name} has ${MAX_OPEN_PER_CALLER} heavy queries running or waiting; let some finish, and ask again`;
      throw new PoolstatError('limit', message);
    }
    this.accounts.set(name, account);
    account.open++;
    return {
      inTurn: async (work) => {
        await this.turnOf(account, signal);
        try {
          return await work();
        } finally {
          this.running--;
          account.running--;
          this.startWaiting();
        }
      },
      close: () => void (--account.open === 0 && this.accounts.delete(name)),
    };
  }

  private turnOf(account: Account, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const start = (): void => {
        signal.removeEventListener('abort', leave);
        resolve();
      };
      const leave = (): void => {
        account.waiting.delete(start);
        reject(signal.reason as Error);
      };
      signal.addEventListener('abort', leave, { once: true });
      account.waiting.add(start);
      this.startWaiting();
    });
  }

  private startWaiting(): void {
    for (const [name, account] of this.accounts) {
      if (this.running >= MAX_RUNNING) return;
      const [start] = account.waiting;
      if (!start || account.running >= MAX_RUNNING_PER_CALLER) continue;
      account.waiting.delete(start);
      this.running++;
      account.running++;
      this.accounts.delete(name);
      this.accounts.set(name, account);
      start();
    }
  }
}
