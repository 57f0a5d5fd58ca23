# Settings of poolstat-agent. Each key is a flag that "poolstat-agent --help" lists.
# After a change: systemctl restart poolstat-agent

# With several, the agent moves on when one fails.
# aggregator: [poolstat-1.example.com:7620, poolstat-2.example.com:7620]
# pool: default
# node-name: gpu-17
# interval: 10s

# For a machine image: each copy joins under its own host name at its first start.
# join-token-file: /etc/poolstat/join-token
# ca-file: /etc/poolstat/ca.crt

# Found on PATH unless given; "off" turns one off.
# nvidia-smi: /usr/bin/nvidia-smi
# npu-smi: /usr/local/sbin/npu-smi
# Keep no nvidia-smi running between samples, where it would block driver upgrades and MIG changes.
# nvidia-smi-mode: polled

# Count these units as allocations, beside jobs, pods and containers.
# systemd-unit: ["train-*.service"]
# nomad-token-file: /etc/poolstat/nomad.token

# spool-max-size: 1GiB
# log-level: info

# Holds the spool, and the key and the CA that a join leaves.
data-dir: /var/lib/poolstat-agent
