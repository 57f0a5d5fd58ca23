# The agent on every node. Set the image below, apply this, and then give the agents a join token:
#   poolstat join --pool gpu --uses 1000 --ttl 30d --kubernetes | kubectl -n poolstat apply --server-side -f -
# The GPU Operator, GKE and Ascend each need more than this: see docs/kubernetes.md.
# Generated from deploy/helm/poolstat by scripts/kubernetes-manifest.
apiVersion: v1
kind: Namespace
metadata:
  name: poolstat
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: poolstat-agent
  namespace: poolstat
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolstat-agent
rules:
  - apiGroups: ['']
    resources: [pods]
    # A pod that is deleted shows how it ended only in a watch.
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [nodes]
    verbs: [get]
  # For dynamic resource allocation.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list]
  # For the queues of jobs under Kueue before 0.17.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolstat-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: poolstat-agent
subjects:
  - kind: ServiceAccount
    name: poolstat-agent
    namespace: poolstat
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: poolstat-agent
  namespace: poolstat
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: poolstat-agent
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: poolstat-agent
        app.kubernetes.io/component: agent
    spec:
      serviceAccountName: poolstat-agent
      priorityClassName: system-node-critical
      hostPID: true
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      # Variables for a Service named poolstat-* would be read as settings.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: "poolstat:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [poolstat-agent]
          envFrom:
            - configMapRef:
                name: poolstat-agent
          # Settings are variables, so that "kubectl exec ... poolstat-agent doctor" has them too.
          env:
            - name: POOLSTAT_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: POOLSTAT_DATA_DIR
              value: "/data"
            - name: POOLSTAT_DEV_ROOT
              value: "/host/dev"
            - name: POOLSTAT_HOST_ROOT
              value: "/host"
            - name: POOLSTAT_JOIN_TOKEN_FILE
              value: "/etc/poolstat/join/token"
            - name: POOLSTAT_PROC_ROOT
              value: "/host/proc"
            - name: POOLSTAT_SYS_ROOT
              value: "/host/sys"
            - name: NVIDIA_DRIVER_CAPABILITIES
              value: "utility"
            - name: NVIDIA_MIG_MONITOR_DEVICES
              value: "all"
            - name: NVIDIA_VISIBLE_DEVICES
              value: "all"
          securityContext:
            # To open /dev/kmsg, and devices that the pod has not reserved. Without it npu-smi would claim
            # the Ascend chips, so the agent would not run it.
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          # The usual place is in /dev, which may be the node's own.
          terminationMessagePath: /run/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 10m
              memory: 96Mi
          volumeMounts:
            - name: host
              mountPath: /host
              readOnly: true
              mountPropagation: HostToContainer
            - name: data
              mountPath: /data
            - name: join
              mountPath: /etc/poolstat/join
              readOnly: true
      volumes:
        - name: host
          hostPath:
            path: /
        # The key and the spool outlive the pod.
        - name: data
          hostPath:
            path: "/var/lib/poolstat-agent"
            type: DirectoryOrCreate
        - name: join
          secret:
            secretName: poolstat-join
            defaultMode: 0400
