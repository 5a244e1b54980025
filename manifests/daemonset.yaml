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
      # The kubelet's folder holds the node's credentials, under names that differ by distribution.
      # So `handover` sees that folder and has no token or port, and `agent` sees what it hands over.
      automountServiceAccountToken: false
      initContainers:
        - name: handover
          image: localhost/numawatch:0.1.0
          imagePullPolicy: IfNotPresent
          restartPolicy: Always
          args: [handover, --kubelet-dir=/var/lib/kubelet, --to=/run/numawatch/kubelet]
          resources:
            requests: {cpu: 1m, memory: 4Mi}
            limits: {memory: 64Mi}
          securityContext: &confined-root
            # Only root may open the kubelet's socket and checkpoints.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # The folder, since the kubelet replaces its checkpoints.
            # Without propagation this mount would keep the volumes of deleted pods busy.
            - {name: kubelet, mountPath: /var/lib/kubelet, readOnly: true, mountPropagation: HostToContainer}
            # Even here, pods' Secrets are covered. Every kubelet has this folder.
            - {name: empty, mountPath: /var/lib/kubelet/pods, readOnly: true}
            - {name: handed-over, mountPath: /run/numawatch/kubelet}
            - {name: handed-over-devices, mountPath: /run/numawatch/kubelet/device-plugins}
      containers:
        - name: agent
          image: localhost/numawatch:0.1.0
          imagePullPolicy: IfNotPresent
          args: [agent, "--listen=[::]:9110"]
          # Paths are in the environment so that `kubectl exec ... numawatch doctor` finds them too.
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: NUMAWATCH_KUBELET_DIR, value: /run/numawatch/kubelet}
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
          securityContext: *confined-root
          # The container's own /sys and /proc describe the host. The host's /proc would open other pods' files.
          volumeMounts:
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            - {name: cgroup, mountPath: /host/sys/fs/cgroup, readOnly: true, recursiveReadOnly: IfPossible}
            # It holds only the socket, which each new kubelet replaces.
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: handed-over, mountPath: /run/numawatch/kubelet, readOnly: true}
            - {name: handed-over-devices, mountPath: /run/numawatch/kubelet/device-plugins, readOnly: true}
      volumes:
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 3607}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: kubelet
          hostPath: {path: /var/lib/kubelet, type: Directory}
        - name: pod-resources
          hostPath: {path: /var/lib/kubelet/pod-resources, type: Directory}
        # Copies cost far less CPU in memory, but the device checkpoint can have 100 MB.
        - name: handed-over
          emptyDir: {medium: Memory}
        - name: handed-over-devices
          emptyDir: {}
        - name: empty
          emptyDir: {}
