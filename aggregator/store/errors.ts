import { messageOf, PoolstatError } from '../../common/errors.js';

export function isFullError(error: unknown): boolean {
  return /\bOOM\b/.test(messageOf(error));
}

/** If Redis answers but takes no writes: why, and what to do. */
export function refusalOf(error: unknown): string | undefined {
  const message = messageOf(error);
  const waiting = "so reports wait in the agents' spools";
  if (message.startsWith('MISCONF')) {
    const cause = /(?:AOF file|AOF error): (.+)/.exec(message)?.[1] ?? 'it cannot save a snapshot';
    return `Redis cannot write to its disk (${cause}), ${waiting}; make room on that disk or mend it, and Poolstat carries on by itself`;
  }
  if (message.startsWith('NOREPLICAS'))
    return `Redis has fewer replicas than its min-replicas-to-write, ${waiting}; bring one back`;
  if (message.startsWith('READONLY'))
    return `Redis is a read-only replica, ${waiting}; unless it is failing over, point --redis-url at the primary`;
  return undefined;
}

const AWAY =
  /^(LOADING|CLUSTERDOWN|MASTERDOWN|TRYAGAIN|BUSY|EXECABORT|MOVED|ASK)\b|enableOfflineQueue|Connection is closed|Command timed out|Socket timeout|max retries per request|Cluster redirections|slots cache|All sentinels|Command aborted|ECONN|EPIPE/;

/** Any caught value as an error for a caller. What is neither ours nor Redis being away is a bug: "internal". */
export function toPoolstatError(error: unknown): PoolstatError {
  if (error instanceof PoolstatError) return error;
  const message = messageOf(error);
  if (isFullError(error)) {
    return new PoolstatError('unavailable', "Redis is full; raise its memory limit or shorten Poolstat's retention");
  }
  const refusal = refusalOf(error);
  if (refusal) return new PoolstatError('unavailable', refusal);
  if (!AWAY.test(message)) return new PoolstatError('internal', message, { cause: error });
  const reason = /^[A-Z]+\b/.exec(message)?.[0] ?? (/time/.test(message) ? 'no answer' : 'not connected');
  return new PoolstatError('unavailable', `the aggregator cannot use Redis (${reason}); try again when it is back`);
}
