{{- if (.Values.scheduler).enabled }}
{{- $name := "numawatch-scheduler" }}
apiVersion: v1
kind: ServiceAccount
{{ include "numawatch.metadata" (list . $name .Release.Namespace) }}
{{- /* The cluster keeps these two roles right for its own version of the scheduler. */}}
{{- range list "kube" "volume" }}
---
{{ include "numawatch.binding" (dict "root" $ "name" (print $name "-" .) "role" (print "system:" . "-scheduler") "account" $name) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "numawatch.metadata" (list . $name "") }}
rules:
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [list, watch]
---
{{ include "numawatch.binding" (dict "root" . "name" $name "account" $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "numawatch.metadata" (list . $name .Release.Namespace) }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
---
{{ include "numawatch.binding" (dict "root" . "kind" "Role" "name" $name "namespace" .Release.Namespace "account" $name) }}
{{- end }}
