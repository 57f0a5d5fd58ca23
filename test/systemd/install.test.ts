import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from '@jest/globals';
import { PACKAGE_ROOT, VERSION } from '../../common/package-info.js';
import { GIB, MIB, MINUTE_MS } from '../../common/units.js';
import { temporaryDir } from '../support/cleanup.js';
import { npuTable } from '../support/fake-tools.js';
import { finish, start } from '../support/processes.js';

const steps = new Map<string, { output: string; status: number }>();
const step = (name: string) => steps.get(name) ?? { output: `step ${name} never ran`, status: -1 };
const succeeded = (pattern: RegExp = /^/) => ({ output: expect.stringMatching(pattern), status: 0 });

beforeAll(async () => {
  const payload = temporaryDir();
  const releaseArgs = [
    join(PACKAGE_ROOT, 'dist/scripts/release.js'),
    '--node',
    process.execPath,
    '--output',
    temporaryDir(),
  ];
  const release = await finish(start(process.execPath, releaseArgs));
  expect(release).toMatchObject({ code: 0 });
  // Unpacked here, as the emulated guest takes half a minute over it.
  expect(await finish(start('tar', ['-xzf', release.stdout.trim(), '-C', payload]))).toMatchObject({ code: 0 });
  copyFileSync(join(PACKAGE_ROOT, 'test/systemd/guest.sh'), join(payload, 'run'));
  copyFileSync(join(PACKAGE_ROOT, 'test/systemd/probe.sh'), join(payload, 'probe.sh'));
  writeFileSync(join(payload, 'npu-table'), npuTable([{}]));

  const vm = await finish(start(join(PACKAGE_ROOT, 'test/support/vm'), [payload], { env: { VM_SECONDS: '2400' } }));
  const transcript = vm.stdout.replaceAll('\r', '');
  for (const [, name, output, status] of transcript.matchAll(/@@ (\S+) at \d+s\n(.*?)\n@@ exit (\d+)/gs)) {
    steps.set(name, { output, status: Number(status) });
  }
  if (vm.code !== 0) throw new Error(`the guest failed:\n${transcript}${vm.stderr}`);
}, 45 * MINUTE_MS);

test('without Redis, install stops and gives the remedy', () => {
  expect(step('without-redis')).toEqual({ output: expect.stringContaining('apt install redis-server'), status: 1 });
});

test('the release installs with no network and no Node, and the printed line joins an agent over TLS', () => {
  expect(step('install-aggregator')).toEqual(succeeded(/is running/));
  expect(step('line')).toEqual(succeeded(/--aggregator guest:7620 --pool gpu --ca-fingerprint sha256:/));
  expect(step('install-agent')).toEqual(succeeded(/^Joined as guest.*\n.*is running.*\nTo check/));
});

test("the node's totals and a unit's cgroup v2 usage arrive", () => {
  const { node, host, allocations, problems } = JSON.parse(step('node').output);
  expect(node).toMatchObject({ name: 'guest', pool: 'gpu', status: 'ready', agentVersion: VERSION });
  expect(host.cpuTotalCores).toBe(2);
  expect(host.filesystems.map(({ mountpoint }) => mountpoint).sort()).toEqual(['/', '/payload']);
  expect(problems).toEqual([]);
  expect(allocations).toMatchObject([{ runtime: 'systemd', limits: { cpuCores: 0.05, memoryBytes: 200 * MIB } }]);
  // It spins under a 5% quota, and holds a string of a million bytes.
  expect(allocations[0].used.cpuCores).toBeGreaterThan(0.005);
  expect(allocations[0].used.cpuCores).toBeLessThan(0.15);
  expect(allocations[0].used.memoryBytes).toBeGreaterThan(1_000_000);
  expect(allocations[0].used.memoryBytes).toBeLessThan(50 * MIB);
});

test("the agent's sandbox shows it what it measures, and withholds root's other powers", () => {
  expect(step('sandbox').output.split('\n')).toEqual([
    ...['kernel-log', 'process-environment', 'process-files', 'device', 'socket'].map((what) => `${what} yes`),
    ...['mount', 'new-namespace', 'set-uid-file', 'signal'].map((what) => `${what} no`),
  ]);
});

test("the service runs npu-smi in the host's mount namespace, where it claims no chip", () => {
  expect(step('host-namespace')).toEqual(succeeded(/^mnt:/));
  expect(step('service-calls').output).toBe(step('host-namespace').output);
  expect(JSON.parse(step('node').output).devices).toMatchObject([{ health: 'ok' }]);
});

test('an ordinary user on the host reads the chips', () => {
  expect(JSON.parse(step('ordinary-user').output).devices).toMatchObject([{ id: 'npu-0-0', health: 'ok' }]);
});

test('in a unit with a mount namespace the agent runs no npu-smi, and doctor says so from outside it', () => {
  expect(step('guard')).toEqual(succeeded());
  expect(step('guarded-calls')).toEqual({ output: '', status: 0 });
  for (const name of ['doctor', 'doctor-unasked']) {
    expect(step(name).status).toBe(6);
    expect(JSON.parse(step(name).output).checks).toContainEqual(
      expect.objectContaining({
        source: 'npu-smi',
        outcome: 'failed',
        detail: expect.stringMatching(/running.*mount namespace/),
      }),
    );
  }
});

test("an upgrade mends the first release's unit and its drop-in", () => {
  expect(step('upgrade-agent')).toEqual(succeeded(/is running/));
  expect(step('mended-calls').output).toBe(step('host-namespace').output);
});

test("install warns of an operator's own drop-in that makes a mount namespace", () => {
  expect(step('upgrade-with-override')).toEqual(succeeded(/^Warning: in the running .*mount namespace/m));
});

test("the aggregator has its own user, and a memory limit that follows Redis's", () => {
  expect(step('limits').output.split('\n').sort()).toEqual([`MemoryMax=${4 * GIB + 640 * MIB}`, 'User=poolstat']);
});

test('both daemons return after kill -9, and reports flow again', () => {
  expect(step('returned')).toEqual(succeeded());
  expect(step('restarts').output.match(/NRestarts=1|ActiveState=active/g)).toHaveLength(4);
});

test('installing again keeps the settings, the keys and the data', () => {
  expect(step('upgrade')).toEqual(succeeded(/is running/));
  expect(step('same-key')).toEqual(succeeded());
  expect(step('settings').output).toMatch(/^redis-max-memory: 256MiB$/m);
  expect(JSON.parse(step('after-upgrade').output).nodes).toMatchObject([{ name: 'guest' }]);
});

test('root replaces the admin key while the service runs', () => {
  expect(step('admin-key')).toEqual(succeeded(/Wrote .*Revoked pk/));
  expect(step('key-owner').output).toBe('poolstat 600');
});

test("no secret is in the journal, a unit, the settings or a process's arguments", () => {
  expect(step('secrets').output).toMatch(/^4 /);
  expect(step('secrets-seen').output).toBe('0');
});

test('uninstall stops both cleanly, removes the programs and keeps the data', () => {
  expect(step('uninstall-agent')).toEqual(succeeded());
  expect(step('uninstall-aggregator')).toEqual(succeeded());
  expect(step('processes').output).toBe('');
  expect(step('left').output).toBe('');
  const kept = ['agent.yaml', 'aggregator.yaml', 'agent.key', 'spool', 'admin.key', 'secrets', 'appendonlydir'];
  expect(step('kept').output.split('\n')).toEqual(expect.arrayContaining(kept));
  // Each daemon was killed once, and no other stop ended in a failure.
  expect(step('journal').output.match(/Failed with result.*/g)).toEqual(Array(2).fill("Failed with result 'signal'."));
});
