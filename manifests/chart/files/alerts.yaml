# Prometheus rules. They expect the job `numawatch` and a `node` label, as the chart's ServiceMonitor gives.
groups:
  - name: numawatch
    rules:
      - alert: NumawatchAgentDown
        expr: max by (node) (up{job="numawatch"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} does not answer.
          description: The scheduler goes on trusting that node's last figures. See why the agent's pod is not running.
      - alert: NumawatchObjectStale
        expr: max by (node) (numawatch_ready) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The NodeResourceTopology of {{ $labels.node }} may be out of date.
          description: The agent cannot read the kubelet or reach the API server. Its log and the Node's Events say which.
      - alert: NumawatchObjectContested
        expr: sum by (node) (increase(numawatch_errors_total{cause=~"overwritten|contested"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Another program keeps rewriting the NodeResourceTopology of {{ $labels.node }}.
          description: Remove the other exporter, or stop it from publishing.
      - alert: NumawatchPublishSlow
        expr: histogram_quantile(0.9, sum by (node, le) (rate(numawatch_publish_delay_seconds_bucket[10m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Changes on {{ $labels.node }} take over five seconds to be published.
          description: Pods wait, or are sent to full zones. Check the API server's latency and the kubelet's rate limit.
      - alert: NumawatchFiguresIncomplete
        expr: max by (node) (numawatch_findings) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: The agent on {{ $labels.node }} lacks a source, or its sources disagree.
          description: Run `numawatch doctor` in that agent's pod.
      - alert: NumawatchContainersMisaligned
        expr: max by (node) (numawatch_misaligned_containers) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Containers on {{ $labels.node }} are spread over more NUMA zones than they need.
          description: '`numawatch doctor node --node {{ $labels.node }}` names them.'
      - alert: NumawatchRejectionMispredicted
        expr: sum by (node) (increase(numawatch_admission_mispredictions_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: The kubelet of {{ $labels.node }} rejected a pod that numawatch would have admitted.
          description: That is a bug in numawatch. The agent's log names the pod; report it with `numawatch capture --pod`.
      - alert: NumawatchEvictionBlind
        expr: max by (node) (numawatch_eviction_judging) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Eviction on {{ $labels.node }} lacks an input, and takes nothing back.
          description: The agent's log names the input.
      - alert: NumawatchPressureLasts
        expr: max by (node) (numawatch_eviction_pressure) == 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Reclaimed pods on {{ $labels.node }} stay over a hard threshold.
          description: The mode is dry-run, or the pods are protected. `numawatch evict` shows the plan and who is spared.
