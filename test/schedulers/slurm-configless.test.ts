import { existsSync } from 'node:fs';
import { beforeAll, expect, test } from '@jest/globals';
import { fixtureGpu } from '../support/fixture-allocations.js';
import { eventually } from '../support/wait.js';
import { observe } from './observer.js';
import { inBox } from './systems/box.js';
import { run } from './systems/programs.js';
import { installSlurm, startSlurm } from './systems/slurm.js';

/** nvidia-smi lists /dev/nvidia1 first. */
const GPUS = [fixtureGpu(0, { minorNumber: 1 }), fixtureGpu(1, { minorNumber: 0 })];
const cardOf = (file: string) => GPUS.find(({ minorNumber }) => file === `/dev/nvidia${minorNumber}`).id;

/** slurmd's own account of which file each index is. */
async function slurmsFiles(): Promise<string[]> {
  const said = await run('sh', ['-c', '/usr/sbin/slurmd -G --conf-server 127.0.0.1 2>&1']);
  return Array.from(said.matchAll(/Gres Name=gpu .*File=(\S+)/g), ([, file]) => file);
}

inBox(import.meta.url, [installSlurm], () => {
  let slurm, watcher;
  beforeAll(async () => {
    // The types are in one order in slurm.conf, and in the other in gres.conf.
    const gres = 'gpu:big:1,gpu:small:1,shard:8';
    const gresConfig = 'Name=gpu Type=small File=/dev/nvidia1\nName=gpu Type=big File=/dev/nvidia0\nName=shard Count=8';
    slurm = await startSlurm([], { configless: true, gres, gresConfig });
    watcher = await observe({}, GPUS);
  });

  test('a job holds the card whose file Slurm gave it, with no gres.conf in /etc/slurm', async () => {
    expect(existsSync('/etc/slurm/gres.conf')).toBe(false);
    expect(await slurmsFiles()).toEqual(['/dev/nvidia0', '/dev/nvidia1']);
    const ids = [];
    for (const type of ['big', 'small'])
      ids.push(await slurm.sbatch('sleep 600', '-J', type, '--mem', '100', '--gres', `gpu:${type}:1`));
    await eventually(async () => {
      const { of, problems } = await watcher.read();
      expect([of('big').devices, of('small').devices, problems]).toEqual([
        [{ deviceId: cardOf('/dev/nvidia0'), sliceId: '' }],
        [{ deviceId: cardOf('/dev/nvidia1'), sliceId: '' }],
        [],
      ]);
    });
    await run('scancel', ids);
  });

  test('shards are a part of their card', async () => {
    const id = await slurm.sbatch('sleep 600', '-J', 'part', '--mem', '100', '--gres', 'shard:1');
    await eventually(async () => {
      const [, index] = /shard\S*\(IDX:(\d)\)/.exec(await run('scontrol', ['-d', 'show', 'job', id]));
      expect((await watcher.read()).of('part').devices).toEqual([
        { deviceId: cardOf(`/dev/nvidia${index}`), sliceId: '', fraction: 0.25 },
      ]);
    });
  });
});
