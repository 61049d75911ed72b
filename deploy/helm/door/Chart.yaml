apiVersion: v2
name: door
description: A filtering package-registry proxy, and the network policies that make it a sandbox's only way out
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
