{{- /* Gives the scheduler the new pods of each labelled namespace, if the cluster serves such policies. */ -}}
{{- $apiVersion := "" }}
{{- range list "v1alpha1" "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (print "admissionregistration.k8s.io/" . "/MutatingAdmissionPolicy") }}
{{- $apiVersion = print "admissionregistration.k8s.io/" . }}
{{- end }}
{{- end }}
{{- if and (.Values.scheduler).enabled $apiVersion }}
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
{{ include "numawatch.metadata" (list . "numawatch-scheduler" "") }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector:
      matchLabels: {numawatch.io/scheduler: enabled}
      # The scheduler cannot place itself, or the agents that it waits for.
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ quote .Release.Namespace }}]}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
  matchConditions:
    - name: chose-no-scheduler
      expression: object.spec.?schedulerName.orValue('default-scheduler') == 'default-scheduler'
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: "[JSONPatch{op: 'add', path: '/spec/schedulerName', value: 'numawatch'}]"
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
{{ include "numawatch.metadata" (list . "numawatch-scheduler" "") }}
spec:
  policyName: numawatch-scheduler
{{- end }}
