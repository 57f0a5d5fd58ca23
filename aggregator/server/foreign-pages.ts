import type { IncomingHttpHeaders } from 'node:http';
import { isLoopback } from '../../common/address.js';
import { PoolstatError, quote } from '../../common/errors.js';

/**
 * With no keys, the only guard is that the caller is on this host, and so is the user's browser. This refuses what a
 * page from elsewhere makes it send: under a name that resolves here, by script, or by an image or a form.
 * Links from elsewhere may still open a route that holds no data, such as the dashboard's page.
 */
export function refuseForeignPages(headers: IncomingHttpHeaders, ownNames: readonly string[], isOpen: boolean): void {
  const { host = 'localhost', origin, referer, 'sec-fetch-site': site } = headers;
  const name = urlOf(`http://${host}`)?.hostname.replace(/^\[|\]$/g, '') ?? '';
  if (!isLoopback(name) && !ownNames.includes(name)) {
    throw new PoolstatError(
      'denied',
      `with --no-auth, requests must name localhost or an --advertise name, not ${quote(host)}`,
    );
  }
  // Behind a proxy the page's host is not ours, and only the browser knows that it is the same origin.
  if (site === 'same-origin') return;
  const isForeign = (page: string | undefined): boolean =>
    page !== undefined && urlOf(page)?.host !== host.toLowerCase();
  const fromElsewhere = site === undefined ? isForeign(referer) : site !== 'none';
  if (isForeign(origin) || (fromElsewhere && !isOpen)) {
    throw new PoolstatError('denied', 'with --no-auth, requests from other web pages are refused');
  }
}

function urlOf(text: string): URL | undefined {
  return URL.canParse(text) ? new URL(text) : undefined;
}
