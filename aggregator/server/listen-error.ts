import { type Address, formatAddress } from '../../common/address.js';
import { messageOf, PoolstatError } from '../../common/errors.js';

/** Says why a listener could not start, and what to do. */
export function listenError(error: unknown, address: Address, flag: string): PoolstatError {
  const message = messageOf(error);
  const cause = /EADDRINUSE/.test(message)
    ? 'the port is in use; stop what is using it, or'
    : /EACCES/.test(message)
      ? 'this user may not use that port;'
      : /EADDRNOTAVAIL/.test(message)
        ? 'this host has no such address;'
        : `${message};`;
  return new PoolstatError('conflict', `cannot listen on ${formatAddress(address)}: ${cause} choose another ${flag}`);
}
