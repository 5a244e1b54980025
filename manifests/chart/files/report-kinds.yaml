# What `numawatch report` lists. The value report.ownerKinds adds to it.
- apiGroup: ""
  resources:
    [pods, replicationcontrollers, nodes, namespaces, services, persistentvolumeclaims, resourcequotas, limitranges]
- apiGroup: apps
  resources: [deployments, replicasets, statefulsets, daemonsets]
- apiGroup: batch
  resources: [jobs, cronjobs]
- apiGroup: networking.k8s.io
  resources: [ingresses, networkpolicies]
- apiGroup: topology.node.k8s.io
  resources: [noderesourcetopologies]
- apiGroup: karpenter.sh
  resources: [nodepools, nodeclaims]
- apiGroup: karpenter.k8s.aws
  resources: [ec2nodeclasses]
- apiGroup: gateway.networking.k8s.io
  resources: [gateways, gatewayclasses, httproutes]
- apiGroup: gateway.kgateway.dev
  resources:
    - backends
    - backendconfigpolicies
    - directresponses
    - gatewayextensions
    - gatewayparameters
    - httplistenerpolicies
    - listenerpolicies
    - trafficpolicies
