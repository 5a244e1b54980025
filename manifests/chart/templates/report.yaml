{{- with .Values.report }}
{{- if .enabled }}
apiVersion: v1
kind: ServiceAccount
{{ include "numawatch.metadata" (list $ "numawatch-report" $.Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "numawatch.metadata" (list $ "numawatch-report" "") }}
rules:
  {{- range concat ($.Files.Get "files/report-kinds.yaml" | fromYamlArray) .ownerKinds }}
  - apiGroups: [{{ quote .apiGroup }}]
    resources: {{ toJson .resources }}
    verbs: [list]
  {{- end }}
---
{{ include "numawatch.binding" (dict "root" $ "name" "numawatch-report" "account" "numawatch-report") }}
{{- if .schedule }}
---
apiVersion: batch/v1
kind: CronJob
{{ include "numawatch.metadata" (list $ "numawatch-report" $.Release.Namespace) }}
spec:
  schedule: {{ quote .schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        metadata:
          labels: {app.kubernetes.io/name: numawatch, app.kubernetes.io/component: report}
        spec:
          serviceAccountName: numawatch-report
          {{- include "numawatch.jobPod" (list $ "report") | nindent 10 }}
              args: {{ prepend .args "report" | toJson }}
              resources: {{ toJson .resources }}
{{- end }}
{{- end }}
{{- end }}
