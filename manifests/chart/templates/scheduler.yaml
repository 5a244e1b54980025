{{- /* A second, stock kube-scheduler with the extender beside it. See docs/scheduler.md. */ -}}
{{- with .Values.scheduler }}
{{- if .enabled }}
{{- $name := "numawatch-scheduler" }}
{{- $selector := dict "app.kubernetes.io/name" "numawatch" "app.kubernetes.io/component" "scheduler" }}
{{- /* A distribution's suffix, as in v1.34.2-eks-1, is in no upstream tag. */}}
{{- $tag := .image.tag | default (regexFind "^v[0-9]+\\.[0-9]+\\.[0-9]+" $.Capabilities.KubeVersion.Version) }}
{{- $config := tpl ($.Files.Get "files/scheduler-config.yaml") $ }}
apiVersion: v1
kind: ConfigMap
{{ include "numawatch.metadata" (list $ $name $.Release.Namespace) }}
data:
  config.yaml: | {{- $config | trim | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "numawatch.metadata" (list $ $name $.Release.Namespace) }}
spec:
  replicas: {{ .replicas }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ toJson $selector }}
      annotations: {checksum/config: {{ sha256sum $config | quote }}}
    spec:
      serviceAccountName: {{ $name }}
      {{- range $key := list "priorityClassName" "nodeSelector" "affinity" "tolerations" }}
      {{- with get $.Values.scheduler $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {{ toJson $selector }}}
      {{- include "numawatch.pullSecrets" $ | nindent 6 }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        {{- if not $.Values.openShift }}
        runAsUser: 65532
        {{- end }}
      # A sidecar, so that the scheduler never holds the Lease before its extender is ready, or after it has ended.
      initContainers:
        - name: extender
          restartPolicy: Always
          {{- include "numawatch.image" $ | nindent 10 }}
          args:
            - extender
            - --listen=127.0.0.1:9120
            - --metrics-listen=[::]:9121
            - --agent-namespace={{ $.Release.Namespace }}
            - --scoring={{ .scoring }}
            {{- with .enoughNodes }}
            - --enough-nodes={{ int . }}
            {{- end }}
            {{- if .strict }}
            - --strict
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9121}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          resources: {{ toJson .extenderResources }}
          securityContext: {{- include "numawatch.confinement" $ | nindent 12 }}
      containers:
        - name: scheduler
          image: "{{ .image.repository }}:{{ $tag }}"
          command:
            - kube-scheduler
            - --config=/etc/scheduler/config.yaml
            # It then needs no right in kube-system. A token still opens its metrics.
            - --authentication-skip-lookup
          livenessProbe:
            httpGet: {path: /livez, port: 10259, scheme: HTTPS}
            periodSeconds: 20
            timeoutSeconds: 10
          resources: {{ toJson .resources }}
          securityContext: {{- include "numawatch.confinement" $ | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/scheduler, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
{{- if $.Values.serviceMonitor.enabled }}
---
apiVersion: v1
kind: Service
{{ include "numawatch.metadata" (list $ $name $.Release.Namespace) }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ toJson $selector }}
  ports:
    - {name: metrics, port: 9121, targetPort: 9121}
{{- end }}
{{- end }}
{{- end }}
