import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { FixtureHost } from '../../test/support/fixture-host.js';
import { UserNames } from './user-names.js';

test("a passwd file that is an absolute link is read under the host's root", () => {
  const host = new FixtureHost();
  host.write('linked/made-up/etc/passwd', 'grace:x:1500:1500::/home/grace:/bin/sh\n');
  symlinkSync('/made-up/etc', join(host.root, 'linked/etc'));
  expect(new UserNames(join(host.root, 'linked')).nameOf(1500)).toBe('grace');
});
