{{- /* manifests/daemonset.yaml is this file at its defaults, and gives the reasons. */ -}}
{{- $root := clean .Values.kubelet.root }}
{{- $devicePlugins := "/var/lib/kubelet/device-plugins" }}
{{- $isMoved := ne $root (dir $devicePlugins) }}
{{- $katalyst := .Values.eviction.katalystPluginDir }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- with .Values.config }}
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
            - {name: NUMAWATCH_KUBELET_DIR, value: {{ quote $root }}}
            - {name: NUMAWATCH_CGROUP_ROOT, value: /host/sys/fs/cgroup}
            {{- if .Values.config }}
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
          securityContext:
            runAsUser: 0
            {{- include "numawatch.confinement" . | nindent 12 }}
            {{- if or .Values.seLinuxOptions .Values.openShift }}
            seLinuxOptions: {{ .Values.seLinuxOptions | default (dict "type" "spc_t") | toJson }}
            {{- end }}
          volumeMounts:
            - {name: cgroup, mountPath: /host/sys/fs/cgroup, readOnly: true, recursiveReadOnly: IfPossible}
            - {name: kubelet, mountPath: {{ quote $root }}, readOnly: true, mountPropagation: HostToContainer}
            {{- range prepend (.Values.kubelet.hiddenFolders | default list) "pods" | uniq }}
            - {name: empty, mountPath: {{ print $root "/" . | quote }}, readOnly: true}
            {{- end }}
            {{- range .Values.kubelet.hiddenFiles }}
            - {name: blank, subPath: blank, mountPath: {{ print $root "/" . | quote }}, readOnly: true}
            {{- end }}
            {{- if $isMoved }}
            - {name: device-plugins, mountPath: {{ $devicePlugins }}, readOnly: true}
            {{- end }}
            {{- if .Values.config }}
            - {name: config, mountPath: /etc/numawatch, readOnly: true}
            {{- end }}
            {{- with $katalyst }}
            - {name: katalyst, mountPath: {{ quote . }}}
            {{- end }}
      volumes:
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: kubelet
          hostPath: {path: {{ quote $root }}, type: Directory}
        - name: empty
          emptyDir: {}
        {{- if .Values.kubelet.hiddenFiles }}
        # Only a file can be mounted over a file. This one holds the pod's name.
        - name: blank
          downwardAPI:
            items:
              - {path: blank, fieldRef: {fieldPath: metadata.name}}
        {{- end }}
        {{- if $isMoved }}
        # The kubelet keeps this folder in place when its root moves.
        - name: device-plugins
          hostPath: {path: {{ $devicePlugins }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if .Values.config }}
        - name: config
          configMap: {name: numawatch}
        {{- end }}
        {{- with $katalyst }}
        - name: katalyst
          hostPath: {path: {{ quote . }}, type: Directory}
        {{- end }}
