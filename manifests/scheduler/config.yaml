# For a kube-scheduler built with the NodeResourceTopologyMatch plugin. See docs/scheduler.md.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  # A lease of its own, or it would compete with the default scheduler.
  resourceName: topology-aware-scheduler
profiles:
  # Pods choose it with spec.schedulerName.
  - schedulerName: topology-aware-scheduler
    plugins:
      multiPoint:
        enabled:
          - name: NodeResourceTopologyMatch
    pluginConfig:
      - name: NodeResourceTopologyMatch
        args:
          # Above 0 turns the reserve cache on, which keeps a burst of pods from sharing the same free CPUs.
          cacheResyncPeriodSeconds: 5
          cache:
            # Must match the kubelet: Shared from 1.34, which no longer lists finished pods; Dedicated before.
            informerMode: Shared
            # Follow the method that the object names.
            resyncMethod: Autodetect
            # Another scheduler's pods bar a node until it resyncs. Only those that take from a zone need to.
            foreignPodsDetect: OnlyExclusiveResources
          scoringStrategy:
            # MostAllocated packs zones instead, and keeps whole ones free for large pods.
            type: LeastAllocated
