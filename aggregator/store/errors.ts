import { messageOf, PoolstatError } from '../../common/errors.js';

export function isFullError(error: unknown): boolean {
  return /\bOOM\b/.test(messageOf(error));
}

const AWAY =
  /^(LOADING|CLUSTERDOWN|READONLY|MASTERDOWN|TRYAGAIN|BUSY|MISCONF|NOREPLICAS|EXECABORT|MOVED|ASK)\b|enableOfflineQueue|Connection is closed|Command timed out|Socket timeout|max retries per request|Cluster redirections|slots cache|All sentinels|Command aborted|ECONN|EPIPE/;

/** Any caught value as an error for a caller. What is neither ours nor Redis being away is a bug: "internal". */
export function toPoolstatError(error: unknown): PoolstatError {
  if (error instanceof PoolstatError) return error;
  const message = messageOf(error);
  if (isFullError(error)) {
    return new PoolstatError('unavailable', "Redis is full; raise its memory limit or shorten Poolstat's retention");
  }
  if (!AWAY.test(message)) return new PoolstatError('internal', message, { cause: error });
  const reason = /^[A-Z]+\b/.exec(message)?.[0] ?? (/time/.test(message) ? 'no answer' : 'not connected');
  return new PoolstatError('unavailable', `the aggregator cannot use Redis (${reason}); try again when it is back`);
}
