# The node of snapshot-v1-full.json, as another exporter published it before the pod `cache` came.
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata: {name: worker-0}
attributes:
  - {name: topologyManagerPolicy, value: single-numa-node}
  - {name: topologyManagerScope, value: container}
zones:
  - name: node-0
    type: Node
    resources:
      - {name: cpu, capacity: "8", allocatable: "7", available: "5"}
      - {name: memory, capacity: 16Gi, allocatable: 15104Mi, available: 12928Mi}
      - {name: hugepages-2Mi, capacity: 1Gi, allocatable: 1Gi, available: 896Mi}
      - {name: example.com/nic, capacity: "2", allocatable: "2", available: "1"}
  - name: node-1
    type: Node
    resources:
      - {name: cpu, capacity: "8", allocatable: "8", available: "8"}
      - {name: memory, capacity: 16Gi, allocatable: 15Gi, available: 15Gi}
      - {name: hugepages-2Mi, capacity: 1Gi, allocatable: 1Gi, available: 1Gi}
      - {name: example.com/nic, capacity: "2", allocatable: "2", available: "2"}
