import { expect, test } from '@jest/globals';
import { podRequest } from './kubernetes-pods.js';

const cpu = (amount, more = {}) => ({ resources: { requests: { cpu: amount } }, ...more });

test("a pod's request is its peak, with sidecars and overhead", () => {
  const spec = {
    containers: [cpu('1'), cpu('1'), {}],
    initContainers: [cpu('1', { restartPolicy: 'Always' }), cpu('3')],
  };
  expect(podRequest({ spec }, 'cpu')).toBe(4);
  const reversed = { ...spec, initContainers: spec.initContainers.toReversed(), overhead: { cpu: '250m' } };
  expect(podRequest({ spec: reversed }, 'cpu')).toBe(3.25);
  expect(podRequest({ spec: { ...spec, ...cpu('8') } }, 'cpu')).toBe(8);
});

test.each([
  ['refused or put off', '500', '2', '2', 2],
  ['admitted, and yet to shrink', '1', '1', '2', 2],
  ['admitted, and yet to grow', '4', '4', '2', 4],
  ['done, by a kubelet that tells only the result', '1', undefined, '1', 1],
  ['unknown to the kubelet', '3', undefined, undefined, 3],
])("a container's resize that is %s", (_, wanted, allocated, applied, cores) => {
  const granted = [cpu(applied, { name: 'a', allocatedResources: { cpu: allocated } })];
  const container = cpu(wanted, { name: 'a' });
  expect(podRequest({ spec: { containers: [container] }, status: { containerStatuses: granted } }, 'cpu')).toBe(cores);
  const spec = {
    initContainers: [{ ...container, restartPolicy: 'Always' }],
    containers: [cpu('1', { name: 'b' })],
    overhead: { cpu: '500m' },
  };
  expect(podRequest({ spec, status: { initContainerStatuses: granted } }, 'cpu')).toBe(cores + 1.5);
});

test("a whole pod's status outranks its own request, and has the overhead in it", () => {
  const spec = cpu('500', { containers: [cpu('1')], overhead: { cpu: '250m' } });
  expect(podRequest({ spec }, 'cpu')).toBe(500.25);
  expect(podRequest({ spec, status: { allocatedResources: { cpu: '2250m' } } }, 'cpu')).toBe(2.25);
});
