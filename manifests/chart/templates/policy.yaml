{{- if .Values.admissionPolicy }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "numawatch.metadata" (list . "numawatch-own-node" "") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Exact
    resourceRules:
      - apiGroups: [topology.node.k8s.io]
        apiVersions: ["*"]
        resources: [noderesourcetopologies]
        operations: [CREATE, UPDATE]
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes/status]
        operations: [UPDATE]
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [events]
        operations: [CREATE]
  {{- include "numawatch.fromTheAgent" . | nindent 2 }}
  validations:
    - expression: variables.node != ''
      message: the agent's token names no node; use a token that is bound to a pod or to a Node
      reason: Forbidden
    - expression: request.kind.kind == 'Event' || object.metadata.name == variables.node
      messageExpression: "'the agent of ' + variables.node + ' may not write to ' + object.metadata.name"
      reason: Forbidden
    - expression: >-
        request.kind.kind != 'Event' ||
        dyn(object).source.component == 'numawatch' && dyn(object).source.host == variables.node
      message: an agent may post Events only in its own name
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "numawatch.metadata" (list . "numawatch-own-node" "") }}
spec:
  policyName: numawatch-own-node
  validationActions: [Deny]
{{- end }}
