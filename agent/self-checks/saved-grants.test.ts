import { expect, test } from '@jest/globals';
import { Facts, Sample } from '../../proto/generated/poolstat/v1/report.js';
import { fixtureCard, FixtureNode, gpuId } from '../../test/support/fixture-kubernetes.js';
import { Scrubber } from '../devices/scrub.js';
import { saveGrants } from './saved-grants.js';
import { saveReading } from './saved-reading.js';

test("the kubelet's grants are saved without names or secrets, and can be joined to the reading", async () => {
  const node = new FixtureNode([fixtureCard(0)], { 'example.com/vgpu': [`${gpuId(0)}-3`] });
  const { uid } = node.addPod('moonshot', {
    name: 'trainer',
    given: node.offers,
    variables: { NVIDIA_VISIBLE_DEVICES: gpuId(0), LIMIT: '40960m', TOKEN: 'hunter' },
  }).metadata;
  const scrubber = new Scrubber();
  const text = await saveGrants(node.host.root, {}, scrubber);
  const guess = 'gres.conf could not be read (/srv/moonshot/gres.conf is large)';
  const facts = Facts.create({ devices: node.devices, allocations: [{ id: uid, devices: [{ guess }] }] });
  const saved = JSON.parse(saveReading({ sample: Sample.create(), facts }, scrubber)).facts;

  const card = saved.devices[0].id;
  expect(JSON.parse(text)).toEqual([
    {
      grants: [
        {
          pod: saved.allocations[0].id,
          resource: 'example.com/vgpu',
          ids: [`${card}-3`],
          devices: [card],
          variables: { NVIDIA_VISIBLE_DEVICES: card, LIMIT: '40960m', TOKEN: 'x' },
        },
      ],
      offers: { 'example.com/vgpu': [`${card}-3`] },
    },
  ]);
  expect([uid, gpuId(0)].filter((id) => text.includes(id))).toEqual([]);
  expect(saved.allocations[0].devices[0].guess).toBe('gres.conf could not be read (PATH is large)');
});
