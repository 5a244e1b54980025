{{/*
Objects are named "numawatch" whatever the release is called: a cluster has one exporter, and the
CLI finds the agents by these labels.
*/}}
{{- define "numawatch.labels" -}}
app.kubernetes.io/name: numawatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The labels above, and a user's own. Takes (list $ LABELS). */}}
{{- define "numawatch.labelsWith" -}}
{{ merge (include "numawatch.labels" (first .) | fromYaml) (last .) | toYaml }}
{{- end }}

{{- define "numawatch.agentSelector" -}}
app.kubernetes.io/name: numawatch
app.kubernetes.io/component: agent
{{- end }}

{{- define "numawatch.image" -}}
{{- with .Values.image -}}
image: "{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- end }}

{{- define "numawatch.pullSecrets" -}}
{{- with .Values.image.pullSecrets -}}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{/* The part of a security context that every container shares. */}}
{{- define "numawatch.confinement" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* The security context of the DaemonSet's containers. */}}
{{- define "numawatch.asConfinedRoot" -}}
runAsUser: 0
{{ include "numawatch.confinement" . }}
{{- if or .Values.seLinuxOptions .Values.openShift }}
seLinuxOptions: {{ .Values.seLinuxOptions | default (dict "type" "spc_t") | toJson }}
{{- end }}
{{- end }}

{{/* A Job's pod, up to its container's arguments. Takes (list $ CONTAINER_NAME). */}}
{{- define "numawatch.jobPod" -}}
restartPolicy: Never
nodeSelector: {kubernetes.io/os: linux}
{{- include "numawatch.pullSecrets" (first .) | nindent 0 }}
containers:
  - name: {{ last . }}
    {{- include "numawatch.image" (first .) | nindent 4 }}
    securityContext:
      runAsNonRoot: true
      {{- include "numawatch.confinement" (first .) | nindent 6 }}
{{- end }}

{{/* The `metadata` of an object. Takes (list $ NAME NAMESPACE); NAMESPACE is empty if it has none. */}}
{{- define "numawatch.metadata" -}}
metadata:
  name: {{ index . 1 }}
  {{- with index . 2 }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "numawatch.labels" (first .) | nindent 4 }}
{{- end }}

{{/*
Binds a role, by default that of the same name, to a service account of the release, in one namespace or in all.
Takes (dict "root" $ "kind" KIND "name" NAME "role" ROLE "namespace" NAMESPACE "account" ACCOUNT "annotations" MAP).
*/}}
{{- define "numawatch.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if .namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
{{ include "numawatch.metadata" (list .root .name .namespace) }}
{{- with .annotations }}
  annotations: {{ toJson . }}
{{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind | default "ClusterRole" }}, name: {{ .role | default .name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ .account | default "numawatch" }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}

{{/* The part of an admission policy that picks the agent's requests and finds its node. */}}
{{- define "numawatch.fromTheAgent" -}}
matchConditions:
  - name: from-the-agent
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:numawatch'
variables:
  - name: node
    expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
{{- end }}

{{/* Empty when eviction is off, which YAML reads as false if it is not quoted. */}}
{{- define "numawatch.evictionMode" -}}
{{- if has .Values.eviction.mode (list "dry-run" "enforce") }}{{ .Values.eviction.mode }}{{ end }}
{{- end }}
