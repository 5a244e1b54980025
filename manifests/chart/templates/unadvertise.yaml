{{- /*
An agent takes the reclaimed resources off its Node as it stops, but Helm may have removed its right
to by then. So this hook does it for every Node, after an uninstall or an upgrade that ends advertising.
*/}}
{{- $event := "" }}
{{- if .Values.eviction.advertise }}
{{- $event = "post-delete" }}
{{- else if and .Release.IsUpgrade (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "numawatch-advertise") }}
{{- $event = "post-upgrade" }}
{{- end }}
{{- if $event }}
{{- $name := "numawatch-unadvertise" }}
{{- $hook := dict "helm.sh/hook" $event "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
{{ include "numawatch.metadata" (list . $name .Release.Namespace) }}
  annotations: {{ toJson $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "numawatch.metadata" (list . $name "") }}
  annotations: {{ toJson $hook }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
---
{{ include "numawatch.binding" (dict "root" . "name" $name "account" $name "annotations" $hook) }}
---
apiVersion: batch/v1
kind: Job
{{ include "numawatch.metadata" (list . $name .Release.Namespace) }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 2
  template:
    spec:
      serviceAccountName: {{ $name }}
      {{- include "numawatch.jobPod" (list . "unadvertise") | nindent 6 }}
          args:
            - unadvertise
            {{- range $key := list "reclaimedCpuResource" "reclaimedMemoryResource" }}
            {{- with get ($.Values.config | default dict) $key }}
            - {{ print "--" (kebabcase $key) "=" . | quote }}
            {{- end }}
            {{- end }}
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {memory: 128Mi}
{{- end }}
