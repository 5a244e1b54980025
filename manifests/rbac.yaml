apiVersion: v1
kind: Namespace
metadata:
  name: numawatch
  labels:
    # No lower level allows hostPath volumes.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: numawatch
  namespace: numawatch
  labels: {app.kubernetes.io/name: numawatch}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: numawatch
  labels: {app.kubernetes.io/name: numawatch}
rules:
  # policy.yaml narrows the writes to the agent's own node.
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # The kubelet's configuration, and nothing else of its API: nodes/proxy would permit exec.
  - apiGroups: [""]
    resources: [nodes/configz]
    verbs: [get]
  # A rejected pod's Event lives in that pod's namespace. policy.yaml holds each to the name of the agent's own node.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # The zones of DRA devices. It is used only when a pod of the node takes one.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list]
  # Whether that pod only watches over the device. It reads each claim that its kubelet names, once.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: numawatch
  labels: {app.kubernetes.io/name: numawatch}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: numawatch}
subjects:
  - {kind: ServiceAccount, name: numawatch, namespace: numawatch}
