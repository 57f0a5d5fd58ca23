import { rmSync, writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { MIB } from '../../common/units.js';
import { EventServiceDefinition } from '../../proto/generated/poolstat/v1/events.js';
import { NodeServiceDefinition } from '../../proto/generated/poolstat/v1/nodes.js';
import { StatusServiceDefinition } from '../../proto/generated/poolstat/v1/status.js';
import { temporaryDir } from '../support/cleanup.js';
import { entryPoint, start } from '../support/processes.js';
import { clientOf, startAgentProcess } from '../support/stack.js';
import { waitFor } from '../support/wait.js';
import { PATIENCE_MS } from './support/patience.js';

/** A node that samples every second is down after 21. */
const LONGER_THAN_DOWN_SECONDS = 25;
const until = (what: string, check) => waitFor(what, check, PATIENCE_MS);

test('with its data disk full, the aggregator says so, blames no node, and carries on once there is room', async () => {
  // The data folder is a small, real filesystem, in a mount namespace of the aggregator's own.
  const dataDir = temporaryDir();
  const aggregator = start('unshare', [
    ...['--map-root-user', '--mount', 'sh', '-c', 'mount -t tmpfs -o size=2m disk "$0" && exec "$@"', dataDir],
    ...[process.execPath, entryPoint('aggregator'), '--no-auth', '--data-dir', dataDir],
    ...['--grpc-listen', '127.0.0.1:0', '--http-listen', '127.0.0.1:0'],
  ]);
  const [, grpc, http] = await aggregator.waitForOutput(/listening grpc="(.+?)" http="(.+?)"/, PATIENCE_MS);
  const filler = `/proc/${aggregator.child.pid}/root${dataDir}/filler`;
  const client = clientOf(grpc);
  const node = () => client.call(NodeServiceDefinition, 'getNode', { node: 'node1' });
  const events = async () => (await client.call(EventServiceDefinition, 'listEvents', {})).events;
  const readyz = () => fetch(`http://${http}/readyz`);
  startAgentProcess(grpc);
  await until('a report', async () => (await node()).delivery.accepted > 0);

  expect(() => writeFileSync(filler, Buffer.alloc(2 * MIB))).toThrow('ENOSPC');
  const cause = /Redis cannot write to its disk \(No space left on device\)/;
  await aggregator.waitForOutput(cause, PATIENCE_MS);
  await until('a long silence', async () => (await node()).node.ageSeconds > LONGER_THAN_DOWN_SECONDS);
  const refusal = await readyz();
  expect([refusal.status, await refusal.text()]).toEqual([503, expect.stringMatching(cause)]);
  const { concerns } = await client.call(StatusServiceDefinition, 'getStatus', {});
  expect(concerns).toEqual([expect.stringMatching(cause)]);
  const { node: silent, delivery } = await node();
  expect(silent.status).toBe('late');

  rmSync(filler);
  await until('the backlog', async () => {
    const now = await node();
    return now.node.status === 'ready' && now.delivery.accepted > delivery.accepted + LONGER_THAN_DOWN_SECONDS;
  });
  expect([(await readyz()).status, (await node()).delivery.dropped]).toEqual([200, 0]);
  await until('the event to end', async () =>
    (await events()).some(({ kind, endMs }) => kind === 'store-unwritable' && endMs),
  );
  expect((await events()).filter(({ category }) => ['node', 'gap'].includes(category))).toEqual([]);
  expect(aggregator.stdout + aggregator.stderr).toContain('Redis takes writes again');
}, 600_000);
