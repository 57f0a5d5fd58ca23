import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { watchAllocations } from '../../../test/support/fixture-allocations.js';
import { cgroupPaths, fixtureContainerId, FixtureHost, fixtureUuid } from '../../../test/support/fixture-host.js';
import { serveJson } from '../../../test/support/http-server.js';
import { eventually } from '../../../test/support/wait.js';
import { describeContainer } from './container-engine.js';

const [A, B, C] = [1, 2, 3].map(fixtureContainerId);
const gpus = (request) => ({ DeviceRequests: [{ Capabilities: [['gpu']], ...request }] });

test.each([
  [gpus({ Count: -1 }), [], 'nvidia:all'],
  [gpus({ Count: 2 }), [], 'nvidia:0 nvidia:1'],
  [gpus({ DeviceIDs: ['3', 'GPU-x'] }), [], 'nvidia:3 GPU-x'],
  [{ DeviceRequests: [{ Driver: 'cdi', DeviceIDs: ['nvidia.com/gpu=1:0'] }] }, [], 'nvidia:1:0'],
  [{ Devices: [{ PathOnHost: '/dev/davinci2' }, { PathOnHost: '/dev/davinci_manager' }] }, [], '/dev/davinci2'],
  [{ Runtime: 'runc' }, ['NVIDIA_VISIBLE_DEVICES=all'], ''],
  [{ Runtime: 'nvidia' }, ['NVIDIA_VISIBLE_DEVICES=0,2'], 'nvidia:0 nvidia:2'],
  [{ Runtime: 'ascend' }, ['ASCEND_VISIBLE_DEVICES=0-1,Ascend910-4'], '/dev/davinci0 /dev/davinci1 /dev/davinci4'],
])('%j with %j asks for "%s"', (HostConfig, Env, ids) => {
  const { devices } = describeContainer({ HostConfig, Config: { Env } }, undefined);
  expect(devices.map(({ id }) => id).join(' ')).toBe(ids);
});

test("rootless containers are their user's, whatever their labels say", async () => {
  const host = new FixtureHost();
  const manager = '/user.slice/user-1500.slice/user@1500.service/user.slice';
  const Labels = { owner: 'eve', 'com.hashicorp.nomad.alloc_id': fixtureUuid(1) };
  host.write('etc/passwd', 'ana:x:1500:1500::/home/ana:/bin/sh\n');
  host.write(
    `home/ana/.local/share/docker/containers/${A}/config.v2.json`,
    JSON.stringify({ Name: '/one', Config: { Labels } }),
  );
  mkdirSync(join(host.root, 'run/user/1500/podman'), { recursive: true });
  await serveJson(
    { [`/containers/${B}/json`]: { Name: '/two', Config: { Labels } } },
    join(host.root, 'run/user/1500/podman/podman.sock'),
  );
  // A pipe where a file should be must not stall the rest.
  mkdirSync(join(host.root, `home/ana/.local/share/docker/containers/${C}`));
  execFileSync('mkfifo', [join(host.root, `home/ana/.local/share/docker/containers/${C}/config.v2.json`)]);
  for (const scope of [`docker-${C}`, `docker-${A}`, `libpod-${B}`]) host.addCgroup(`${manager}/${scope}.scope`);
  const { next } = await watchAllocations(host);
  await eventually(async () => {
    const { of } = await next();
    expect([A, B, C].map((id) => `${of(id).runtime} ${of(id).name} ${of(id).owner}`)).toEqual([
      'docker one ana',
      'podman two ana',
      'docker  ana',
    ]);
  });
});

test("Docker's socket serves when its files cannot, and a refusal is a problem until it mends", async () => {
  const host = new FixtureHost();
  const routes = { [`/containers/${A}/json`]: 403 };
  const { url } = await serveJson(routes, join(host.root, 'docker.sock'));
  host.addCgroup(cgroupPaths.docker(A));
  const { next } = await watchAllocations(host, { dockerSocket: url });
  await eventually(async () =>
    expect((await next()).problems).toEqual([
      { source: 'docker', message: expect.stringContaining('403'), subjects: { allocationIds: [A], deviceIds: [] } },
    ]),
  );
  routes[`/containers/${A}/json`] = { Name: '/web', Config: { Labels: null } };
  await eventually(async () => expect(await next()).toMatchObject({ facts: [{ name: 'web' }], problems: [] }));
});

test.each([
  ['nvcr.io/nvidia/k8s/dcgm-exporter:4.2.3-4.1.3-ubuntu22.04', undefined, true],
  ['npu-exporter:v6.0.0', undefined, true],
  ['lab/dcgm-exporter/train:1', undefined, undefined],
  ['nvidia/dcgm-exporter', 'ada', undefined],
])('is %s, run rootless by %s, infrastructure? %s', (Image, user, infrastructure) => {
  expect(describeContainer({ Name: '/dcgm-exporter', Config: { Image } }, user).infrastructure).toBe(infrastructure);
});
