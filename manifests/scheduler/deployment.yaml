apiVersion: apps/v1
kind: Deployment
metadata:
  name: topology-aware-scheduler
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: topology-aware-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: topology-aware-scheduler}
    spec:
      serviceAccountName: topology-aware-scheduler
      priorityClassName: system-cluster-critical
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: scheduler
          # v0.34 is for Kubernetes 1.34.
          image: registry.k8s.io/scheduler-plugins/kube-scheduler:v0.34.7
          command: [/bin/kube-scheduler, --config=/etc/scheduler/config.yaml]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/scheduler, readOnly: true}
      volumes:
        - name: config
          configMap: {name: topology-aware-scheduler-config}
