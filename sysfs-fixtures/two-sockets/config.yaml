apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
topologyManagerPolicy: single-numa-node
topologyManagerScope: pod
cpuManagerPolicy: static
cpuManagerPolicyOptions:
  full-pcpus-only: "true"
reservedSystemCPUs: 0,12,24,36
memoryManagerPolicy: Static
systemReserved:
  memory: 3Gi
evictionHard:
  memory.available: 1Gi
reservedMemory:
  - numaNode: 0
    limits: {memory: 2Gi}
  - numaNode: 1
    limits: {memory: 2Gi}
