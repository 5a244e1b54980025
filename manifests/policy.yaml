# RBAC cannot say "your own node". A pod's token names the node it runs on, so admission can.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: numawatch-own-node
  labels: {app.kubernetes.io/name: numawatch}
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
  matchConditions:
    - name: from-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:numawatch:numawatch'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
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
metadata:
  name: numawatch-own-node
  labels: {app.kubernetes.io/name: numawatch}
spec:
  policyName: numawatch-own-node
  validationActions: [Deny]
