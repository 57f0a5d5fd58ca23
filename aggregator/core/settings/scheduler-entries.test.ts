import { expect, test } from '@jest/globals';
import { readEntries } from './scheduler-entries.js';

test('a kind follows from the source or the name, and a name from the kind', () => {
  expect(
    readEntries([{ Nomad_Address: 'http://n:4646' }, { name: 'volcano', kubeconfig: 'k', pool: '' }]),
  ).toMatchObject([
    { name: 'nomad', kind: 'nomad' },
    { name: 'volcano', kind: 'volcano' },
  ]);
});

test.each([
  [{ name: 'a' }, 'it has no source'],
  [{ name: 'a', kubeconfig: 'k' }, 'kubeconfig needs the kind volcano or kube-scheduler'],
  [{ kind: 'slurm', 'nomad-address': 'http://n' }, 'nomad-address needs the kind nomad'],
  [{ kind: 'slurm', sqeue: 'squeue' }, 'unknown key "sqeue"; did you mean "squeue"?'],
  [{ kind: 'volcano', metrics: ['user:secret@host'] }, 'metrics: expected one http:// or https:// address'],
  [{ kind: 'volcano', metrics: 'https://v', 'cert-file': 'c' }, 'cert-file and key-file go together'],
])('%j is refused', (entry, message) => {
  expect(() => readEntries([entry])).toThrow(`entry 1: ${message}`);
});
