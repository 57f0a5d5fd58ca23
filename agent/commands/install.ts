import { join, resolve } from 'node:path';
import { Command } from 'commander';
import { connectionTo } from '../../common/connection.js';
import { checkCanInstall, installDaemon, ROOT_OPTION } from '../../common/install/install.js';
import { installedPaths } from '../../common/install/paths.js';
import { settingsToInstall, withChanges } from '../../common/install/settings.js';
import { printable } from '../../common/output.js';
import { VERSION } from '../../common/package-info.js';
import { addSettings } from '../../common/settings.js';
import { checkDelivery } from '../delivery/check.js';
import { joinNow } from '../join.js';
import { agentSettings } from '../settings.js';

const table = { ...agentSettings, dataDir: { ...agentSettings.dataDir, fallback: installedPaths('agent').dataDir } };

export function installCommand(): Command {
  const command = new Command('install')
    .description('Join, and install or upgrade the agent as a systemd service. Flags are saved in its settings file.')
    .option(...ROOT_OPTION);
  return addSettings(command, table).action(async ({ root }: { root?: string }) => {
    checkCanInstall(root);
    const { config } = installedPaths('agent', root);
    const { settings, text, changes } = await settingsToInstall(command, table, 'agent', config);
    const dataDir = resolve(settings.dataDir);
    const say = (line: string): unknown => process.stdout.write(`${printable(line)}\n`);

    // An image must not hold a key, so under --root a token's file is left for the first start to read.
    if (settings.joinTokenFile === '-' || (changes.has('join-token-file') && root === undefined)) {
      process.umask(0o022);
      say(await joinNow({ ...settings, dataDir: join(root ?? '/', dataDir) }));
      for (const spent of ['join-token-file', 'ca-fingerprint']) changes.delete(spent);
      // The key is for this name, whatever the host is called later.
      changes.set('node-name', settings.nodeName);
    }
    if (root === undefined) connectionTo(settings.aggregator[0]!, settings);
    await installDaemon({
      daemon: 'agent',
      root,
      user: 'root',
      settingsText: withChanges(text, changes.set('data-dir', dataDir)),
      dataDir,
      overrides: [],
      startedPattern: /\bstarting\b|trying to join again/,
    });
    if (root !== undefined) return void say(`Wrote poolstat-agent ${VERSION} under ${root}.`);
    say(`poolstat-agent ${VERSION} is running. Settings: ${config}`);
    for (const { outcome, detail, remedy } of await checkDelivery(settings)) {
      if (outcome !== 'ok') say(`Warning: ${detail}${remedy ? `; ${remedy}` : ''}`);
    }
    say('To check its devices and schedulers: sudo poolstat-agent doctor');
  });
}
