import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { Command } from 'commander';
import { agentSettings } from '../../agent/settings.js';
import { aggregatorSettings } from '../../aggregator/core/settings/index.js';
import { PACKAGE_ROOT } from '../../common/package-info.js';
import { addSettings, resolveSettings } from '../../common/settings.js';
import { MINUTE_MS } from '../../common/units.js';
import { temporaryDir } from '../support/cleanup.js';
import { fileOf } from '../support/keyed-lab.js';
import { finish, runProgram, start } from '../support/processes.js';

test.each([
  ['agent', agentSettings],
  ['aggregator', aggregatorSettings],
])('every line of the example %s.yaml is valid when it is uncommented', async (daemon, table) => {
  const example = readFileSync(join(PACKAGE_ROOT, `deploy/settings/${daemon}.yaml`), 'utf8');
  const POOLSTAT_CONFIG = fileOf(example.replace(/^# (?=[a-z-]+: )/gm, ''));
  const settings = await resolveSettings(addSettings(new Command(), table), table, { POOLSTAT_CONFIG });
  expect(settings.dataDir).toBe(`/var/lib/poolstat-${daemon}`);
});

describe('install --root', () => {
  test(
    'keeps comments and earlier settings, refuses bad ones untouched, and uninstall keeps the settings',
    async () => {
      const root = temporaryDir();
      const config = join(root, 'etc/poolstat/agent.yaml');
      const install = (...flags: string[]) => runProgram('agent', ['install', '--root', root, ...flags]);
      const own = fileOf('\ufeff# ours\r\nNode_Name: "007"\r\ninterval: 5s\r\n');
      expect(
        await install(
          '--config',
          own,
          '--node-name',
          '1e3',
          '--aggregator',
          'a',
          '--aggregator',
          '[::1]:9',
          '--no-tls',
        ),
      ).toMatchObject({ code: 0 });
      const written = readFileSync(config, 'utf8');
      expect(written).toMatch(/^# ours\nNode_Name: "?1e3"?\ninterval: 5s\n/);
      const unit = join(root, 'etc/systemd/system/poolstat-agent.service');
      const unitText = () => readFileSync(unit, 'utf8') + readFileSync(`${unit}.d/10-install.conf`, 'utf8');
      // Each of these makes a mount namespace, in which npu-smi would claim the Ascend chips.
      expect(unitText()).not.toMatch(/^(Protect|Private|\w+Paths)/m);
      expect(await install('--interval', '2h')).toMatchObject({ code: 2 });
      expect(readFileSync(config, 'utf8')).toBe(written);

      const launcher = join(root, 'opt/poolstat/agent/bin/poolstat-agent');
      const snapshot = await finish(
        start(launcher, [
          'snapshot',
          '--config',
          config,
          '--format',
          'json',
          '--nvidia-smi',
          'off',
          '--npu-smi',
          'off',
        ]),
      );
      expect(snapshot).toMatchObject({ code: 0, stdout: expect.stringContaining('"1e3"') });
      expect(await install('--npu-smi', 'off')).toMatchObject({ code: 0 });
      expect(unitText()).toMatch(/^ProtectSystem=full$/m);
      expect(await runProgram('agent', ['uninstall', '--root', root])).toMatchObject({ code: 0 });
      expect([existsSync(launcher), readdirSync(join(root, 'usr/local/bin')), existsSync(config)]).toEqual([
        false,
        [],
        true,
      ]);
    },
    10 * MINUTE_MS,
  );
});
