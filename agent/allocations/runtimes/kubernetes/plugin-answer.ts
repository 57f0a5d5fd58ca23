import type { PluginAnswer } from '../../../../proto/generated/kubelet/kubelet.js';

const firstFilled = (...lists: string[][]): string[] => lists.find((list) => list.length > 0) ?? [];

function matching(texts: string[], pattern: RegExp): string[] {
  return texts.flatMap((text) => pattern.exec(text)?.[1] ?? []);
}

/** The GPUs or MIG instances that a plugin put in a container, in order, by whichever of NVIDIA's ways it named them. */
export function gpusIn(answer: PluginAnswer | undefined): string[] {
  if (!answer) return [];
  const { variables, mounts, deviceFiles, annotations, cdiDevices } = answer;
  const cdiNames = [
    ...cdiDevices.map(({ name }) => name),
    ...Object.values(annotations).flatMap((list) => list.split(',')),
  ];
  const names = [
    variables.NVIDIA_VISIBLE_DEVICES?.split(',') ?? [],
    matching(cdiNames, /nvidia\.com\/gpu=(.+)$/),
    matching(
      mounts.map(({ containerPath }) => containerPath),
      /\/nvidia-container-devices\/(.+)$/,
    ),
  ].map((list) => matching(list, /^((?:GPU|MIG)-.+|\d+(?::\d+)?)$/));
  const files = matching(
    deviceFiles.map(({ hostPath }) => hostPath),
    /(\/dev\/nvidia\d+)$/,
  );
  return firstFilled(...names, files).map((name) => (/^\d/.test(name) ? `nvidia:${name}` : name));
}

/** The Ascend chips or vNPUs that a plugin put in a container, as their device files. */
export function npusIn(answer: PluginAnswer | undefined): string[] {
  if (!answer) return [];
  const { ASCEND_VISIBLE_DEVICES: visible = '', ASCEND_RUNTIME_OPTIONS: options = '' } = answer.variables;
  const prefix = options.includes('VIRTUAL') ? '/dev/vdavinci' : '/dev/davinci';
  return firstFilled(
    matching(visible.split(','), /^(\d+)$/).map((number) => prefix + number),
    matching(
      answer.deviceFiles.map(({ hostPath }) => hostPath),
      /^(\/dev\/v?davinci\d+)$/,
    ),
  );
}
