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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: numawatch
  labels: {app.kubernetes.io/name: numawatch}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: numawatch}
subjects:
  - {kind: ServiceAccount, name: numawatch, namespace: numawatch}
---
# Events about a Node live in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: numawatch-events
  namespace: default
  labels: {app.kubernetes.io/name: numawatch}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: numawatch-events
  namespace: default
  labels: {app.kubernetes.io/name: numawatch}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: numawatch-events}
subjects:
  - {kind: ServiceAccount, name: numawatch, namespace: numawatch}
