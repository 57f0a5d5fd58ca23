import { gpusIn } from '../plugin-answer.js';
import { peakOf } from '../virtual-devices.js';
import { type Layer, pluginLayer } from './layer.js';

/** Alibaba's GPU sharing, whose ids stand for units of memory. Only the plugin's answer says on which card they lie. */
export const alibabaGpuShare: Layer = pluginLayer(
  ({ answer }) => Number(answer?.variables.ALIYUN_COM_GPU_MEM_DEV) > 0 && gpusIn(answer).length > 0,
  (grants) =>
    peakOf(grants, ({ answer }) => {
      const { ALIYUN_COM_GPU_MEM_CONTAINER: own, ALIYUN_COM_GPU_MEM_DEV: ofCard } = answer?.variables ?? {};
      return gpusIn(answer).map((id) => ({ id, share: Number(own) / Number(ofCard) || undefined }));
    }),
);
