import { join, resolve } from 'node:path';
import { Command } from 'commander';
import { connectionTo } from '../../common/connection.js';
import { checkCanInstall, installDaemon, ROOT_OPTION, unitPath } from '../../common/install/install.js';
import { installedPaths } from '../../common/install/paths.js';
import { settingsToInstall, withChanges } from '../../common/install/settings.js';
import { silentLogger } from '../../common/log.js';
import { printable } from '../../common/output.js';
import { VERSION } from '../../common/package-info.js';
import { addSettings } from '../../common/settings.js';
import { checkDelivery } from '../delivery/check.js';
import { checkRunningAgent } from '../devices/checks.js';
import { OFF } from '../devices/settings.js';
import { joinNow } from '../join.js';
import { agentSettings, sourceContext } from '../settings.js';

const table = { ...agentSettings, dataDir: { ...agentSettings.dataDir, fallback: installedPaths('agent').dataDir } };

/** Each makes a mount namespace, in which Huawei's tools would claim the Ascend chips. */
const READ_ONLY_SYSTEM = [
  // Not strict: the vendors' tools keep logs and locks under /var and /run.
  'ProtectSystem=full',
  'ProtectHome=read-only',
  'ProtectKernelTunables=yes',
  'ProtectKernelModules=yes',
  'ProtectControlGroups=yes',
];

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

    const prepareSettings = async (): Promise<string> => {
      // An image must not hold a key, so under --root a token's file is left for the first start to read.
      if (settings.joinTokenFile === '-' || (changes.has('join-token-file') && root === undefined)) {
        say(await joinNow({ ...settings, dataDir: join(root ?? '/', dataDir) }));
        for (const spent of ['join-token-file', 'ca-fingerprint']) changes.delete(spent);
        // The key is for this name, whatever the host is called later.
        changes.set('node-name', settings.nodeName);
      }
      if (root === undefined) connectionTo(settings.aggregator[0]!, settings);
      return withChanges(text, changes.set('data-dir', dataDir));
    };
    await installDaemon({
      daemon: 'agent',
      root,
      user: 'root',
      prepareSettings,
      dataDir,
      overrides: settings.npuSmi === OFF ? [...READ_ONLY_SYSTEM, `ReadWritePaths=${unitPath(dataDir)}`] : [],
      startedPattern: /\bstarting\b|trying to join again/,
    });
    if (root !== undefined) return void say(`Wrote poolstat-agent ${VERSION} under ${root}.`);
    say(`poolstat-agent ${VERSION} is running. Settings: ${config}`);
    // A drop-in of the operator's own is kept, and may keep the service from its devices.
    const checks = [
      ...(await checkDelivery(settings)),
      ...(await checkRunningAgent(sourceContext(settings, silentLogger, undefined), settings)),
    ];
    for (const { outcome, detail, remedy } of checks) {
      if (outcome !== 'ok') say(`Warning: ${detail}${remedy ? `; ${remedy}` : ''}`);
    }
    say('To check its devices and schedulers: sudo poolstat-agent doctor');
  });
}
