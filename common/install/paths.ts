import { join } from 'node:path';

export type Daemon = 'agent' | 'aggregator';

export interface InstalledPaths {
  /** Each daemon has its own copy, so that upgrading one never changes the code under the other. */
  program: string;
  commands: string;
  config: string;
  dataDir: string;
  unit: string;
  dropIn: string;
}

/** Where `install` puts a daemon's parts. */
export function installedPaths(daemon: Daemon, root: string = '/'): InstalledPaths {
  const unit = join(root, `etc/systemd/system/poolstat-${daemon}.service`);
  return {
    program: join(root, 'opt/poolstat', daemon),
    commands: join(root, 'usr/local/bin'),
    config: join(root, `etc/poolstat/${daemon}.yaml`),
    dataDir: join(root, `var/lib/poolstat-${daemon}`),
    unit,
    dropIn: `${unit}.d/10-install.conf`,
  };
}
