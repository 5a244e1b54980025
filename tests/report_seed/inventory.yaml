# One object a document. `expect` is not part of it: it is the object's entry in the report, less
# the keys that come from its metadata. `section` is the array that holds the entry.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop, namespace: shop, labels: {tier: edge}, annotations: {note: public}}
spec:
  ingressClassName: nginx
  defaultBackend: {resource: {apiGroup: storage.example.com, kind: Bucket, name: static}}
  tls: [{hosts: [shop.example.com], secretName: shop-tls}, {}]
  rules:
    - host: shop.example.com
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
          - {pathType: ImplementationSpecific, backend: {service: {name: api, port: {name: grpc}}}}
    - {}
status: {loadBalancer: {ingress: [{ip: 192.0.2.1}, {hostname: lb.example.com}]}}
section: Ingresses
expect:
  IngressClassName: nginx
  DefaultBackend: {API: storage.example.com, Kind: Bucket, Name: static}
  TLS: [{Hosts: [shop.example.com], SecretName: shop-tls}, {}]
  Rules:
    - Host: shop.example.com
      Paths:
        - {Path: /, PathType: Prefix, Backend: {ServiceName: web, ServicePort: "80"}}
        - {Path: "", PathType: ImplementationSpecific, Backend: {ServiceName: api, ServicePort: grpc}}
    - {Host: ""}
  LoadBalancer: [{IP: 192.0.2.1}, {Hostname: lb.example.com}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: plain, namespace: shop-eu}
spec: {defaultBackend: {service: {name: web, port: {number: 8080}}}}
section: Ingresses
expect: {DefaultBackend: {ServiceName: web, ServicePort: "8080"}}
---
apiVersion: v1
kind: Service
metadata: {name: mail, namespace: shop}
spec: {type: ExternalName, externalName: mail.example.com}
section: Services
expect: {Type: ExternalName, ExternalName: mail.example.com}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  type: LoadBalancer
  clusterIP: 10.96.0.10
  externalIPs: [192.0.2.7]
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: 8080, nodePort: 30080}
    - {name: dns, port: 53, protocol: UDP, targetPort: dns, nodePort: 30053}
status: {loadBalancer: {ingress: [{ip: 192.0.2.2}]}}
section: Services
expect:
  Type: LoadBalancer
  ClusterIP: 10.96.0.10
  ClusterIPs: [10.96.0.10]
  ExternalIPs: [192.0.2.7]
  Selector: {app: web}
  Ports:
    - {Name: http, Protocol: TCP, Port: 80, TargetPort: "8080", NodePort: 30080}
    - {Name: dns, Protocol: UDP, Port: 53, TargetPort: dns, NodePort: 30053}
  LoadBalancer: [{IP: 192.0.2.2}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: bound, namespace: shop}
spec:
  storageClassName: ""
  accessModes: [ReadWriteOnce, ReadOnlyMany]
  volumeMode: Block
  volumeName: disk-1
  resources: {requests: {storage: 1.5Gi}}
status: {phase: Bound, capacity: {storage: 2Gi}}
section: PersistentVolumeClaims
expect:
  StorageClassName: ""
  AccessModes: [ReadWriteOnce, ReadOnlyMany]
  VolumeMode: Block
  VolumeName: disk-1
  RequestStorage: 1536Mi
  CapacityStorage: 2Gi
  Phase: Bound
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: waiting, namespace: shop}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1G}}}
section: PersistentVolumeClaims
expect: {AccessModes: [ReadWriteOnce], VolumeMode: Filesystem, RequestStorage: 1G, Phase: Pending}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  weight: 0
  limits: {cpu: 1000, memory: 1000Gi}
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 30s
    budgets: [{nodes: 10%}, {nodes: "0", schedule: "@daily", duration: 1h}]
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
        - {key: team, operator: Exists}
status:
  conditions:
    - {type: Ready, status: "False", reason: Broken, message: No class, lastTransitionTime: "2026-01-02T03:04:05Z"}
section: Karpenter/NodePools
expect:
  Weight: 0
  Limits: {cpu: "1000", memory: 1000Gi}
  Disruption:
    ConsolidationPolicy: WhenEmpty
    ConsolidateAfter: 30s
    Budgets: [{Nodes: 10%}, {Nodes: "0", Schedule: "@daily", Duration: 1h}]
  NodeClassRef: {Group: karpenter.k8s.aws, Kind: EC2NodeClass, Name: default}
  Requirements:
    - {Key: kubernetes.io/arch, Operator: In, Values: [amd64, arm64]}
    - {Key: team, Operator: Exists}
  Conditions:
    - {Type: Ready, Status: "False", Reason: Broken, Message: No class, LastTransitionTime: "2026-01-02T03:04:05Z"}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: odd}
spec: {template: a string, limits: [1], disruption: {}}
section: Karpenter/NodePools
expect: {Weight: null, Limits: null, Disruption: null, NodeClassRef: null, Requirements: []}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: general-x1, labels: {karpenter.sh/nodepool: general}}
spec: {nodeClassRef: {name: default}, requirements: [{key: zone, operator: In, values: [a]}]}
status: {providerID: "aws:///a/i-1", nodeName: gpu, conditions: [{type: Launched, status: "True"}]}
section: Karpenter/NodeClaims
expect:
  NodePool: general
  NodeClassRef: {Name: default}
  Requirements: [{Key: zone, Operator: In, Values: [a]}]
  ProviderID: aws:///a/i-1
  NodeName: gpu
  Conditions: [{Type: Launched, Status: "True"}]
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: nodes
  instanceProfile: profile
  amiFamily: AL2023
  tags: {team: shop, tier: 2}
  userData: hunter2
  subnetSelectorTerms: [{tags: {discovery: lab}}, {id: subnet-1}]
  securityGroupSelectorTerms: [{name: nodes}]
  amiSelectorTerms: [{alias: al2023@latest}, {name: base, owner: self}]
status: {conditions: [{type: Ready, status: "True"}]}
section: Karpenter/EC2NodeClasses
expect:
  Role: nodes
  InstanceProfile: profile
  AMIFamily: AL2023
  Tags: {team: shop, tier: "2"}
  SubnetSelectorTerms: [{Tags: {discovery: lab}}, {ID: subnet-1}]
  SecurityGroupSelectorTerms: [{Name: nodes}]
  AMISelectorTerms: [{Alias: al2023@latest}, {Name: base, Owner: self}]
  Conditions: [{Type: Ready, Status: "True"}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: shop}
spec:
  gatewayClassName: kgateway
  listeners:
    - {name: http, protocol: HTTP, port: 80}
    - name: https
      protocol: HTTPS
      port: 443
      hostname: "*.example.com"
      tls: {mode: Terminate, certificateRefs: [{group: "", kind: Secret, name: tls, namespace: certs}]}
status: {addresses: [{type: IPAddress, value: 192.0.2.3}], conditions: [{type: Programmed, status: "True"}]}
section: GatewayAPI/Gateways
expect:
  GatewayClassName: kgateway
  Listeners:
    - {Name: http, Protocol: HTTP, Port: 80}
    - Name: https
      Protocol: HTTPS
      Port: 443
      Hostname: "*.example.com"
      TLSMode: Terminate
      CertificateRefs: [{Kind: Secret, Name: tls, Namespace: certs}]
  Addresses: [{Type: IPAddress, Value: 192.0.2.3}]
  Conditions: [{Type: Programmed, Status: "True"}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: kgateway}
spec:
  controllerName: kgateway.dev/kgateway
  parametersRef: {group: gateway.kgateway.dev, kind: GatewayParameters, name: small, namespace: shop}
status: {conditions: [{type: Accepted, status: "True"}]}
section: GatewayAPI/GatewayClasses
expect:
  ControllerName: kgateway.dev/kgateway
  ParametersRef: {Group: gateway.kgateway.dev, Kind: GatewayParameters, Name: small, Namespace: shop}
  Conditions: [{Type: Accepted, Status: "True"}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web, namespace: shop}
spec:
  hostnames: [shop.example.com]
  parentRefs: [{name: edge, sectionName: https}]
  rules:
    - matches: [{path: {type: PathPrefix, value: /cart}}, {method: POST}]
      backendRefs: [{name: web, port: 80, weight: 100}, {name: canary, port: 80, weight: 0}]
      filters:
        - {type: RequestHeaderModifier, extensionRef: {name: ignored}}
        - {type: ExtensionRef, extensionRef: {group: gateway.kgateway.dev, kind: TrafficPolicy, name: limit}}
    - matches: [{method: GET}]
section: GatewayAPI/HTTPRoutes
expect:
  Hostnames: [shop.example.com]
  ParentRefs: [{Name: edge, SectionName: https}]
  Rules:
    - Matches: [{PathType: PathPrefix, Path: /cart}]
      BackendRefs: [{Name: web, Port: 80, Weight: 100}, {Name: canary, Port: 80, Weight: 0}]
      ExtensionRefs: [{Group: gateway.kgateway.dev, Kind: TrafficPolicy, Name: limit}]
    - {}
---
apiVersion: gateway.kgateway.dev/v1alpha1
kind: Backend
metadata: {name: inferred, namespace: shop}
spec: {gcp: {}, static: {password: hunter2}}
section: GatewayAPI/KGateway/Backends
expect: {Type: static, SpecFields: [gcp, static]}
---
apiVersion: gateway.kgateway.dev/v1alpha1
kind: Backend
metadata: {name: typed, namespace: shop}
spec: {type: AWS, aws: {}}
section: GatewayAPI/KGateway/Backends
expect: {Type: AWS, SpecFields: [aws, type]}
---
apiVersion: gateway.kgateway.dev/v1alpha1
kind: BackendConfigPolicy
metadata: {name: slow, namespace: shop}
spec: {connectTimeout: 5s, targetSelectors: [{group: "", kind: Service, matchLabels: {app: web}}]}
section: GatewayAPI/KGateway/BackendConfigPolicies
expect: {SpecFields: [connectTimeout], TargetSelectors: [{Kind: Service, MatchLabels: {app: web}}]}
---
apiVersion: gateway.kgateway.dev/v1alpha1
kind: DirectResponse
metadata: {name: gone, namespace: shop}
spec: {status: 410, body: hunter2}
section: GatewayAPI/KGateway/DirectResponses
expect: {StatusCode: 410, SpecFields: [body, status]}
---
apiVersion: gateway.kgateway.dev/v1alpha1
kind: GatewayExtension
metadata: {name: login, namespace: shop}
spec: {oauth2: {}}
section: GatewayAPI/KGateway/GatewayExtensions
expect: {Type: oauth2, SpecFields: [oauth2]}
---
apiVersion: gateway.kgateway.dev/v1alpha1
kind: GatewayParameters
metadata: {name: small, namespace: shop}
spec: {selfManaged: {}}
section: GatewayAPI/KGateway/GatewayParameters
expect: {Type: selfManaged, SpecFields: [selfManaged]}
---
apiVersion: gateway.kgateway.dev/v1alpha1
kind: HTTPListenerPolicy
metadata: {name: logs, namespace: shop}
spec: {accessLog: [], status: 200}
section: GatewayAPI/KGateway/HTTPListenerPolicies
expect: {SpecFields: [accessLog, status]}
---
apiVersion: gateway.kgateway.dev/v1alpha1
kind: ListenerPolicy
metadata: {name: empty, namespace: shop}
section: GatewayAPI/KGateway/ListenerPolicies
expect: {}
---
apiVersion: gateway.kgateway.dev/v1alpha1
kind: TrafficPolicy
metadata: {name: limit, namespace: shop}
spec: {rateLimit: {}, targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: web}]}
status:
  conditions: [{type: Valid, status: "True"}]
  ancestors: [{conditions: [{type: Accepted, status: "True"}]}, {conditions: [{type: Attached, status: "False"}]}]
section: GatewayAPI/KGateway/TrafficPolicies
expect:
  SpecFields: [rateLimit]
  TargetRefs: [{Group: gateway.networking.k8s.io, Kind: HTTPRoute, Name: web}]
  Conditions: [{Type: Valid, Status: "True"}, {Type: Accepted, Status: "True"}, {Type: Attached, Status: "False"}]
