#!/bin/bash
# Runs in the agent's sandbox. $1 is another user's process.
try() { if eval "$2" >/dev/null 2>&1; then echo "$1 yes"; else echo "$1 no"; fi; }
try kernel-log 'dd if=/dev/kmsg bs=8k count=1'
try process-environment "cat /proc/$1/environ"
try process-files "readlink /proc/$1/fd/0"
try device 'head -c 1 /dev/probe0'
try socket 'redis-cli -s /var/lib/poolstat-aggregator/redis/redis.sock ping'
try mount 'mount -t tmpfs tmpfs /mnt'
try new-namespace 'unshare --user true'
try set-uid-file 'touch /run/probe.suid && chmod u+s /run/probe.suid'
try signal "kill -0 $1"
