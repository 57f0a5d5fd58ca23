import type { Layer } from './layer.js';

/** Parts of the names that the vendors, the sharing layers and the monitors give their pods. */
const DAEMON_NAME = new RegExp(
  [
    ...['device-plugin', 'kubelet-plugin', 'gpu-feature-discovery', 'mps-control-daemon', 'mig-manager', 'dcgm'],
    ...['nvidia-(driver|container-toolkit)-daemonset', 'nvidia-(cuda|operator)-validator', 'nvidia-driver-installer'],
    ...['(gpu|npu)-exporter', 'vgpu-monitor', 'poolstat-agent', '^noded-'],
  ].join('|'),
);

/** Where their installers put them. */
const SYSTEM_NAMESPACE = new RegExp(
  `^(${[
    ...[
      'kube-system',
      '(nvidia-)?gpu-operator(-resources)?',
      'nvidia(-system|-device-plugin)?',
      'nvidia-dra-driver(-gpu)?',
    ],
    ...['hami-system', 'volcano-system', 'kai-scheduler', 'runai', 'mindx-dl', 'npu-exporter', 'gke-managed-system'],
    ...['(gpu-|openshift-)?monitoring', 'cattle-monitoring-system', 'observability', 'dcgm-exporter', 'poolstat'],
  ].join('|')})$`,
);

/** A pod that may mount these has the run of the host, which no cluster that bills its tenants allows them. */
const KUBELETS_SOCKETS = /\/kubelet\/(device-plugins|pod-resources|plugins_registry)\/?$/;

/**
 * Daemons that see every card without being granted one. A pod that was granted a device pays for it under any name,
 * and so does any of these once its processes do real work on one.
 */
export const daemons: Layer = (pod) => {
  const { name = '', namespace = '', details, claims } = pod;
  const isInstalled =
    SYSTEM_NAMESPACE.test(namespace) || details?.hostPaths.some((path) => KUBELETS_SOCKETS.test(path));
  return claims.length === 0 && isInstalled && DAEMON_NAME.test(name) ? { ...pod, infrastructure: true } : pod;
};
