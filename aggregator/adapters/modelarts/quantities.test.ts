import { expect, test } from '@jest/globals';
import { resourceNameOf } from './quantities.js';

test.each([
  ['nvidia', 'H100', 'nvidia.com/gpu'],
  ['ascend', '310P3', 'huawei.com/ascend-snt3'],
  ['', '', 'nvidia.com/gpu'],
  ['amd', 'MI300X', 'amd/device'],
])('a device of vendor "%s" and model "%s" is the resource %s', (vendor, model, name) => {
  expect(resourceNameOf({ vendor, model })).toBe(name);
});
