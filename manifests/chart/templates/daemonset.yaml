{{- /* manifests/daemonset.yaml is this file at its defaults, and gives the reasons. */ -}}
{{- $root := clean .Values.kubelet.root }}
{{- $usualRoot := "/var/lib/kubelet" }}
{{- $isMoved := ne $root $usualRoot }}
{{- $katalyst := .Values.eviction.katalystPluginDir }}
{{- $copy := "/run/numawatch/kubelet" }}
{{- $certificate := .Values.kubelet.certificate }}
{{- /* Only the handover can read the kubelet's files, so the keys that name them go to it. */}}
{{- $config := deepCopy (.Values.config | default dict) }}
{{- $files := list }}
{{- range $key, $flag := dict "kubeletConfig" "kubelet-config" "kubeletConfigDir" "kubelet-config-dir" "kubeletCa" "kubelet-ca" }}
{{- if hasPrefix (print $root "/") (get $config $key | toString) }}
{{- $files = append $files (print "--" $flag "=" (get $config $key)) }}
{{- $_ := unset $config $key }}
{{- end }}
{{- end }}
{{- if and $certificate (hasPrefix (print $root "/") (get (.Values.config | default dict) "kubeletCa" | toString)) }}
{{- fail "set kubelet.certificate or config.kubeletCa, not both; one file can hold several certificates" }}
{{- end }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- with $config }}
{{- $_ := set $annotations "checksum/config" (toJson . | sha256sum) }}
apiVersion: v1
kind: ConfigMap
{{ include "numawatch.metadata" (list $ "numawatch" $.Release.Namespace) }}
data:
  config.yaml: {{ toYaml . | quote }}
---
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
{{ include "numawatch.metadata" (list . "numawatch" .Release.Namespace) }}
spec:
  selector:
    matchLabels: {{- include "numawatch.agentSelector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
  template:
    metadata:
      labels: {{ merge (include "numawatch.agentSelector" . | fromYaml) (.Values.podLabels | default dict) | toJson }}
      {{- with $annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: numawatch
      {{- range $key := list "priorityClassName" "nodeSelector" "affinity" "tolerations" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- include "numawatch.pullSecrets" . | nindent 6 }}
      enableServiceLinks: false
      automountServiceAccountToken: false
      initContainers:
        - name: handover
          {{- include "numawatch.image" . | nindent 10 }}
          restartPolicy: Always
          args:
            - handover
            - {{ print "--kubelet-dir=" $root | quote }}
            - --to={{ $copy }}
            {{- range $files }}
            - {{ quote . }}
            {{- end }}
            {{- if $certificate }}
            - --kubelet-ca=/host/kubelet.crt
            {{- end }}
          resources: {{ toJson .Values.handover.resources }}
          securityContext: {{- include "numawatch.asConfinedRoot" . | nindent 12 }}
          volumeMounts:
            - {name: kubelet, mountPath: {{ quote $root }}, readOnly: true, mountPropagation: HostToContainer}
            - {name: empty, mountPath: {{ print $root "/pods" | quote }}, readOnly: true}
            {{- if $isMoved }}
            - {name: usual-root, mountPath: {{ $usualRoot }}, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- if $certificate }}
            - {name: certificate, mountPath: /host/kubelet.crt, readOnly: true}
            {{- end }}
            - {name: handed-over, mountPath: {{ $copy }}}
            - {name: handed-over-devices, mountPath: {{ $copy }}/device-plugins}
      containers:
        - name: agent
          {{- include "numawatch.image" . | nindent 10 }}
          args:
            - agent
            - --listen=[::]:9110
            {{- with include "numawatch.evictionMode" . }}
            - --eviction={{ . }}
            {{- end }}
            {{- if .Values.eviction.advertise }}
            - --advertise-reclaimed
            {{- end }}
            {{- with $katalyst }}
            - {{ print "--katalyst-plugin-dir=" . | quote }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: NUMAWATCH_KUBELET_DIR, value: {{ $copy }}}
            - {name: NUMAWATCH_CGROUP_ROOT, value: /host/sys/fs/cgroup}
            {{- if $config }}
            - {name: NUMAWATCH_CONFIG, value: /etc/numawatch/config.yaml}
            {{- end }}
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
          resources: {{ toJson .Values.resources }}
          securityContext: {{- include "numawatch.asConfinedRoot" . | nindent 12 }}
          volumeMounts:
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            - {name: cgroup, mountPath: /host/sys/fs/cgroup, readOnly: true, recursiveReadOnly: IfPossible}
            - {name: pod-resources, mountPath: {{ print $root "/pod-resources" | quote }}, readOnly: true}
            - {name: handed-over, mountPath: {{ $copy }}, readOnly: true}
            - {name: handed-over-devices, mountPath: {{ $copy }}/device-plugins, readOnly: true}
            {{- if $config }}
            - {name: config, mountPath: /etc/numawatch, readOnly: true}
            {{- end }}
            {{- with $katalyst }}
            - {name: katalyst, mountPath: {{ quote . }}}
            {{- end }}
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
          hostPath: {path: {{ quote $root }}, type: Directory}
        - name: pod-resources
          hostPath: {path: {{ print $root "/pod-resources" | quote }}, type: Directory}
        # Copies cost far less CPU in memory, but the device checkpoint can have 100 MB.
        - name: handed-over
          emptyDir: {medium: Memory}
        - name: handed-over-devices
          emptyDir: {}
        - name: empty
          emptyDir: {}
        {{- if $isMoved }}
        # The kubelet keeps device-plugins/ and pki/ here when its root moves.
        - name: usual-root
          hostPath: {path: {{ $usualRoot }}, type: Directory}
        {{- end }}
        {{- with $certificate }}
        - name: certificate
          hostPath: {path: {{ quote . }}, type: File}
        {{- end }}
        {{- if $config }}
        - name: config
          configMap: {name: numawatch}
        {{- end }}
        {{- with $katalyst }}
        - name: katalyst
          hostPath: {path: {{ quote . }}, type: Directory}
        {{- end }}
