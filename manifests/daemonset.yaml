apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: numawatch
  namespace: numawatch
  labels: {app.kubernetes.io/name: numawatch}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: numawatch, app.kubernetes.io/component: agent}
  updateStrategy:
    type: RollingUpdate
    # The new agent is ready before the old one stops, so the object is never left alone.
    rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: numawatch, app.kubernetes.io/component: agent}
    spec:
      serviceAccountName: numawatch
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      enableServiceLinks: false
      containers:
        - name: agent
          image: localhost/numawatch:0.1.0
          imagePullPolicy: IfNotPresent
          args: [agent, "--listen=[::]:9110"]
          # Paths are in the environment so that `kubectl exec ... numawatch doctor` finds them too.
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: NUMAWATCH_KUBELET_DIR, value: /var/lib/kubelet}
            - {name: NUMAWATCH_CGROUP_ROOT, value: /host/sys/fs/cgroup}
          ports:
            - {name: metrics, containerPort: 9110}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 5
          # Not Guaranteed, or the memory manager would pin the agent to a zone.
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {memory: 128Mi}
          securityContext:
            # Only root may open the kubelet's socket and checkpoints.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          # The container's own /sys and /proc describe the host. The host's /proc would open other pods' files.
          volumeMounts:
            - {name: cgroup, mountPath: /host/sys/fs/cgroup, readOnly: true, recursiveReadOnly: IfPossible}
            # The folder, since the kubelet replaces its socket and checkpoints.
            # Without propagation this mount would keep the volumes of deleted pods busy.
            - {name: kubelet, mountPath: /var/lib/kubelet, readOnly: true, mountPropagation: HostToContainer}
            # Hidden: pods' Secrets, the kubelet's key, and mounted persistent volumes.
            - {name: empty, mountPath: /var/lib/kubelet/pods, readOnly: true}
            - {name: empty, mountPath: /var/lib/kubelet/pki, readOnly: true}
            - {name: empty, mountPath: /var/lib/kubelet/plugins, readOnly: true}
      volumes:
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: kubelet
          hostPath: {path: /var/lib/kubelet, type: Directory}
        - name: empty
          emptyDir: {}
