apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  resourceName: numawatch-scheduler
  resourceNamespace: "{{ .Release.Namespace }}"
# Otherwise it stops at a sample of nodes, all of which the extender may refuse.
percentageOfNodesToScore: 100
profiles:
  - schedulerName: numawatch
extenders:
  - urlPrefix: http://127.0.0.1:9120
    filterVerb: filter
    prioritizeVerb: prioritize
    bindVerb: bind
    preemptVerb: preempt
    nodeCacheCapable: true
    # Alignment then outweighs the scheduler's taste for empty nodes.
    weight: 5
    httpTimeout: 10s
    ignorable: false
