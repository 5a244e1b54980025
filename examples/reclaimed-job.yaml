# A batch job that runs on lent capacity, and may be evicted when the owners need it. See docs/eviction.md.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: reclaimed
value: -100
preemptionPolicy: Never
---
apiVersion: batch/v1
kind: Job
metadata:
  name: reclaimed-example
spec:
  # An eviction is no failure of the job's.
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  template:
    spec:
      priorityClassName: reclaimed
      restartPolicy: Never
      containers:
        - name: work
          image: busybox
          command: [sleep, "3600"]
          resources:
            limits:
              resource.katalyst.kubewharf.io/reclaimed_millicpu: 2000
              resource.katalyst.kubewharf.io/reclaimed_memory: 3Gi
              # Extended resources set no cgroup limit.
              cpu: 2
              memory: 3Gi
            # Left out, these would default to the limits.
            requests:
              cpu: 0
              memory: 0
