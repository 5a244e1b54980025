apiVersion: v2
name: numawatch
description: Publishes a true NodeResourceTopology for each node
version: 0.1.0
appVersion: 0.1.0
# From 1.32 a pod's token always names its node, which the admission policy rests on.
kubeVersion: ">=1.32.0-0"
keywords: [numa, topology, scheduler]
