{{- $mode := include "numawatch.evictionMode" . }}
{{- with .Values.eviction }}
{{- if and .katalystPluginDir (not $mode) }}
{{- fail "eviction.katalystPluginDir needs eviction.mode dry-run or enforce" }}
{{- end }}
{{- if and (eq $mode "enforce") (not .katalystPluginDir) }}
{{- if not .namespaces }}
{{- fail "eviction.mode enforce needs eviction.namespaces: the namespaces in which reclaimed pods run" }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "numawatch.metadata" (list $ "numawatch-evict" "") }}
rules:
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
{{- range .namespaces }}
---
{{ include "numawatch.binding" (dict "root" $ "name" "numawatch-evict" "namespace" .) }}
{{- end }}
{{- if $.Values.admissionPolicy }}
---
# An Eviction does not say where its pod runs, so the namespace's pods are the policy's parameters:
# it is judged against each, and the one with its name decides.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "numawatch.metadata" (list $ "numawatch-own-pods" "") }}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: Pod}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods/eviction]
        operations: [CREATE]
  {{- include "numawatch.fromTheAgent" $ | nindent 2 }}
  validations:
    - expression: params.metadata.name != request.name || params.spec.?nodeName == optional.of(variables.node)
      message: an agent may only evict the pods of its own node
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "numawatch.metadata" (list $ "numawatch-own-pods" "") }}
spec:
  policyName: numawatch-own-pods
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
  # Others' evictions, such as a drain's, pay for this only where the agent has the right at all.
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson .namespaces }}}
{{- end }}
{{- end }}
{{- if .advertise }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "numawatch.metadata" (list $ "numawatch-advertise" "") }}
rules:
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
---
{{ include "numawatch.binding" (dict "root" $ "name" "numawatch-advertise") }}
{{- end }}
{{- end }}
