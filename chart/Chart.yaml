apiVersion: v2
name: truename
description: DNS for Kubernetes clusters, as a Deployment, on every node, or both
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [dns, coredns, nodelocaldns]
