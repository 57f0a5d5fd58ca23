apiVersion: v2
name: poolstat
description: Usage, health and accounting for pools of GPU and NPU hosts
version: 0.2.0
appVersion: 0.2.0
