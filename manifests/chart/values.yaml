# See docs/install.md. values.schema.json refuses unknown keys.

image:
  repository: localhost/numawatch
  # Empty means the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  # For example [{name: registry-login}].
  pullSecrets: []

kubelet:
  # The kubelet's --root-dir.
  root: /var/lib/kubelet
  # The host's file with the kubelet's serving certificate or its authority. Needed only if that is
  # neither pki/kubelet.crt in the root nor signed by the cluster's authority.
  certificate: ""

# The agent's configuration file; see docs/configuration.md. For example {fingerprintMethod: all}.
config: {}

nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - operator: Exists
priorityClassName: system-node-critical
podAnnotations: {}
podLabels: {}
# Keep the agent out of the Guaranteed class, or the memory manager pins it to a zone.
resources:
  requests: {cpu: 5m, memory: 16Mi}
  limits: {memory: 128Mi}
# The container that copies the kubelet's checkpoints for the agent.
handover:
  resources:
    requests: {cpu: 1m, memory: 4Mi}
    limits: {memory: 64Mi}

# Create the NodeResourceTopology CRD if the cluster has none. It is never changed or deleted.
createCRD: true
# Confine each agent's writes and evictions to its own node.
admissionPolicy: true
# For example {type: spc_t}, where SELinux is enforcing.
seLinuxOptions: {}
# Let the agent use OpenShift's privileged SCC, and run it as spc_t unless seLinuxOptions is set.
openShift: false

# A second kube-scheduler, for pods with `schedulerName: numawatch`. See docs/scheduler.md.
scheduler:
  enabled: false
  replicas: 2
  image:
    repository: registry.k8s.io/kube-scheduler
    # Empty means the cluster's version, at each install and upgrade.
    tag: ""
  # pack or spread.
  scoring: pack
  # In a larger cluster, a pod is scored on a sample with this many aligned nodes. 0 means on all.
  enoughNodes: 500
  # Keep a pod Pending rather than try a node where the kubelet's verdict cannot be told.
  strict: false
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations: []
  priorityClassName: system-cluster-critical
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  extenderResources:
    requests: {cpu: 50m, memory: 32Mi}
    limits: {memory: 512Mi}

# See docs/eviction.md. Rates and times go in `config`.
eviction:
  # off, dry-run or enforce.
  mode: "off"
  # Where reclaimed pods run. The agent may evict in these namespaces and no other.
  namespaces: []
  # Advertise the reclaimed resources on each Node.
  advertise: false
  # Serve the policy to Katalyst, which then does the evicting, from this folder of the host.
  katalystPluginDir: ""

# These two need the Prometheus Operator's CRDs. `labels` are what your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# A read-only role for `numawatch report`, and a CronJob that writes the report to its log.
report:
  enabled: false
  # Empty means the role alone.
  schedule: "0 * * * *"
  # A pod's log mixes both streams, so progress and warnings would spoil the JSON.
  args: [--quiet]
  # Custom kinds that own pods, for example [{apiGroup: argoproj.io, resources: [rollouts]}].
  ownerKinds: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
