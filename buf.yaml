version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  # Its names are the kubelet's.
  ignore: [proto/kubelet]
breaking:
  use: [FILE]
