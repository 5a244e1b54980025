# Nodes, controllers and pods, laid out like inventory.yaml. `owners` names earlier objects as
# KIND/NAME; the last one is the controller. An object without `section` has no entry of its own.
apiVersion: v1
kind: Node
metadata:
  name: gpu
  labels:
    kubernetes.io/arch: amd64
    kubernetes.io/os: linux
    kubernetes.io/hostname: gpu
    beta.kubernetes.io/arch: amd64
    beta.kubernetes.io/os: linux
spec: {providerID: "aws:///a/i-1"}
status:
  capacity:
    {cpu: 8, memory: 16Gi, pods: 110, ephemeral-storage: 100Gi, hugepages-2Mi: 1Gi, nvidia.com/gpu: 3, amd.com/gpu: 1}
  allocatable:
    {cpu: 7500m, memory: 14Gi, pods: 110, ephemeral-storage: 90Gi, hugepages-2Mi: 1Gi, nvidia.com/gpu: 3, amd.com/gpu: 1}
  addresses: [{type: InternalIP, address: 192.0.2.10}, {type: Hostname, address: gpu}]
  conditions:
    - {type: Ready, status: "True", reason: KubeletReady, message: Fine, lastTransitionTime: "2026-01-02T03:04:05Z"}
    - {type: DiskPressure, status: "False"}
  nodeInfo:
    architecture: amd64
    operatingSystem: linux
    osImage: Debian
    containerRuntimeVersion: containerd://2.1.0
    kernelVersion: 6.12.0
    kubeletVersion: v1.34.3
    kubeProxyVersion: v1.34.2
section: Nodes
expect:
  Capacity:
    {cpu: "8", memory: 16Gi, pods: "110", ephemeral-storage: 100Gi, hugepages-2Mi: 1Gi, hugepages-1Gi: "0",
     nvidia.com/gpu: "3", amd.com/gpu: "1"}
  Allocatable:
    {cpu: 7500m, memory: 14Gi, pods: "110", ephemeral-storage: 90Gi, hugepages-2Mi: 1Gi, hugepages-1Gi: "0",
     nvidia.com/gpu: "3", amd.com/gpu: "1"}
  # web-1, web-2 at its old and larger size, web-3, and db-0 at 700m.
  AllocatedRequests:
    {cpu: 2700m, memory: 4Gi, pods: "4", nvidia.com/gpu: "3", intel.com/gpu: "1", hugepages-2Mi: 64Mi, ephemeral-storage: 1G}
  AllocatedLimits:
    {cpu: 1500m, memory: 5Gi, pods: "4", nvidia.com/gpu: "3", intel.com/gpu: "1", hugepages-2Mi: 64Mi}
  Utilization:
    cpuRequestsFraction: 0.3375
    cpuLimitsFraction: 0.1875
    memoryRequestsFraction: 0.25
    memoryLimitsFraction: 0.3125
    gpuRequestsFraction: 0.75
    gpuLimitsFraction: 0.75
  IsControlPlaneNode: false
  Unschedulable: false
  ProviderID: aws:///a/i-1
  Addresses: [{Type: InternalIP, Address: 192.0.2.10}, {Type: Hostname, Address: gpu}]
  Conditions:
    - {Type: Ready, Status: "True", Reason: KubeletReady, Message: Fine, LastTransitionTime: "2026-01-02T03:04:05Z"}
    - {Type: DiskPressure, Status: "False", LastTransitionTime: "0001-01-01T00:00:00Z"}
  KubeletVersion: v1.34.3
  KubeProxyVersion: v1.34.2
  NodeInfo:
    Architecture: amd64
    OperatingSystem: linux
    OSImage: Debian
    ContainerRuntimeVersion: containerd://2.1.0
    KernelVersion: 6.12.0
    KubeletVersion: v1.34.3
---
apiVersion: v1
kind: Node
metadata:
  name: idle
  labels:
    node-role.kubernetes.io/control-plane: ""
    kubernetes.io/arch: amd64
    kubernetes.io/os: linux
    kubernetes.io/hostname: idle
    beta.kubernetes.io/arch: amd64
    beta.kubernetes.io/os: linux
spec: {unschedulable: true, taints: [{key: control, effect: NoSchedule}, {key: team, value: a, effect: NoExecute}]}
status: {capacity: {cpu: 2, memory: 4Gi, pods: 10}}
section: Nodes
expect:
  Capacity: &all {cpu: "2", memory: 4Gi, pods: "10", ephemeral-storage: "0", hugepages-2Mi: "0", hugepages-1Gi: "0"}
  Allocatable: *all
  AllocatedRequests: {cpu: "0", memory: "0", pods: "0"}
  AllocatedLimits: {cpu: "0", memory: "0", pods: "0"}
  Utilization:
    cpuRequestsFraction: 0
    cpuLimitsFraction: 0
    memoryRequestsFraction: 0
    memoryLimitsFraction: 0
    gpuRequestsFraction: 0
    gpuLimitsFraction: 0
  IsControlPlaneNode: true
  Unschedulable: true
  Taints: [{Key: control, Effect: NoSchedule}, {Key: team, Value: a, Effect: NoExecute}]
  KubeletVersion: ""
  KubeProxyVersion: ""
  NodeInfo: {}
---
# A template with limits alone. One pod matches it, one is being resized, and one is not ready.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop, labels: {team: shop}, annotations: {owner: shop}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {scrape: "true"}}
    spec:
      containers: [{name: app, image: "web:2", resources: {limits: {cpu: 500m, memory: 1Gi, nvidia.com/gpu: 1}}}]
      volumes: [{name: cache, persistentVolumeClaim: {claimName: bound}}, {name: scratch, emptyDir: {}}]
section: Controllers
expect:
  PodLabels: {app: web}
  PodAnnotations: {scrape: "true"}
  PodCount: 3
  NodeNames: [gpu]
  VolumeClaims: [{Name: cache, ClaimName: bound}]
  Containers:
    - Name: app
      Image: web:2
      Resource:
        Requests: {CPU: 500m, Memory: 1Gi}
        Limits: {CPU: 500m, Memory: 1Gi}
        GPURequests: {nvidia.com/gpu: "1"}
        GPULimits: {nvidia.com/gpu: "1"}
        SpecAppliedConvergedCount: 1
        SpecAppliedSkewPods:
          - Namespace: shop
            Name: web-2
            Applied:
              Requests: {CPU: "1", Memory: 1Gi}
              Limits: {CPU: "", Memory: 1Gi}
              ExtendedRequests: {nvidia.com/gpu: "1"}
              ExtendedLimits: {nvidia.com/gpu: "1"}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web-abc, namespace: shop}
owners: [Deployment/web]
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1"}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: web-1, namespace: shop}
owners: [Service/web, ReplicaSet/web-abc]
spec:
  nodeName: gpu
  containers:
    - name: app
      image: index.docker.io/shop/web:2
      resources: {limits: &size {cpu: 500m, memory: 1Gi, nvidia.com/gpu: 1}}
  volumes: [{name: cache, persistentVolumeClaim: {claimName: bound}}]
status:
  phase: Running
  conditions: [{type: Ready, status: "True"}]
  containerStatuses:
    - name: app
      image: rewritten
      imageID: docker-pullable://index.docker.io/shop/web@sha256:aa
      resources: {requests: *size, limits: *size}
---
apiVersion: v1
kind: Pod
metadata: {name: web-2, namespace: shop}
owners: [ReplicaSet/web-abc]
spec:
  nodeName: gpu
  containers:
    - {name: app, image: "index.docker.io/shop/web:2", resources: {limits: {cpu: 500m, memory: 1Gi, nvidia.com/gpu: 1}}}
status:
  phase: Running
  conditions: [{type: Ready, status: "True"}]
  containerStatuses:
    - name: app
      imageID: index.docker.io/shop/web@sha256:aa
      resources: {requests: {cpu: 1}, limits: {memory: 1Gi, nvidia.com/gpu: 1}}
---
apiVersion: v1
kind: Pod
metadata: {name: web-3, namespace: shop}
owners: [ReplicaSet/web-abc]
spec:
  nodeName: gpu
  containers: [{name: app, image: "web:2", resources: {limits: {cpu: 500m, memory: 1Gi, nvidia.com/gpu: 1}}}]
status:
  phase: Running
  conditions: [{type: Ready, status: "False"}]
  containerStatuses: [{name: app, resources: {requests: {cpu: 100m}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: web-evicted, namespace: shop}
owners: [ReplicaSet/web-abc]
spec: {nodeName: idle, containers: [{name: app, image: "web:0", resources: {limits: {cpu: 2}}}]}
status: {phase: Failed, containerStatuses: [{name: app, imageID: "web@sha256:00"}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: db, resources: {requests: {cpu: 0, memory: 1Gi}, limits: {cpu: 2}}}]}
section: Controllers
expect:
  PodLabels: {app: db}
  PodCount: 1
  NodeNames: [gpu]
  VolumeClaims: [{Name: data, ClaimName: data-db-0}]
  Containers:
    - Name: db
      Image: db
      Resource: {Requests: {CPU: "2", Memory: 1Gi}, Limits: {CPU: "2", Memory: "0"}, SpecAppliedConvergedCount: 0}
---
apiVersion: v1
kind: Pod
metadata: {name: db-0, namespace: shop}
owners: [StatefulSet/db]
spec:
  nodeName: gpu
  runtimeClassName: sandbox
  initContainers:
    - {name: proxy, image: "sha256:cc", restartPolicy: Always, resources: {requests: {cpu: 100m}}}
    - {name: migrate, image: "migrate:1", resources: {requests: {cpu: 550m}}}
  containers:
    - name: db
      image: db
      resources:
        requests: {cpu: 500m, memory: 1Gi, ephemeral-storage: 1G}
        limits: {memory: 2Gi, hugepages-2Mi: 64Mi, intel.com/gpu: 1}
  volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0}}]
status:
  phase: Running
  initContainerStatuses: [{name: proxy, imageID: "proxy@sha256:cc"}, {name: migrate, imageID: "sha256:dd"}]
  ephemeralContainerStatuses: [{name: debug, image: "shell:1", imageID: "shell@sha256:ee"}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: no-pods, namespace: shop-eu}
spec:
  selector: {matchLabels: {app: logs}}
  template: {metadata: {labels: {app: logs}}, spec: {containers: [{name: app, image: app}]}}
section: Controllers
expect: {PodLabels: {app: logs}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, namespace: batch}
spec:
  schedule: "@daily"
  jobTemplate:
    metadata: {labels: {of: the-job}}
    spec:
      template:
        metadata: {labels: {of: the-pod}}
        spec: {restartPolicy: Never, containers: [{name: app, image: app}]}
section: Controllers
expect: {PodLabels: {of: the-pod}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: nightly-1, namespace: batch}
owners: [CronJob/nightly]
---
apiVersion: v1
kind: Pod
metadata: {name: nightly-1-a, namespace: batch}
owners: [Job/nightly-1]
status: {phase: Succeeded, containerStatuses: [{name: app, imageID: "app@sha256:bb"}]}
---
# A cluster-scoped custom kind over a namespaced one, over a Job. The top has no template.
apiVersion: example.com/v1
kind: Tenant
metadata: {name: research}
spec: {template: gold}
section: Controllers
expect: {PodLabels: {first: pod}, PodCount: 1, NodeNames: [elsewhere]}
---
apiVersion: example.com/v1
kind: Pipeline
metadata: {name: train, namespace: batch}
owners: [Tenant/research]
---
apiVersion: batch/v1
kind: Job
metadata: {name: train-1, namespace: batch, labels: {step: one}, annotations: {run: "7"}}
owners: [Pipeline/train]
spec:
  manualSelector: true
  selector: {matchLabels: {job: train}}
  template:
    metadata: {labels: {job: train}, annotations: {attempt: "1"}}
    spec: {restartPolicy: Never, containers: [{name: app, image: app}]}
---
apiVersion: v1
kind: Pod
metadata: {name: train-1-a, namespace: batch, labels: {first: pod}}
owners: [Job/train-1]
status: {phase: Failed, containerStatuses: [{name: app, imageID: "app@sha256:bb"}]}
---
apiVersion: v1
kind: Pod
metadata: {name: train-1-b, namespace: batch}
owners: [Job/train-1]
spec: {nodeName: elsewhere, containers: [{name: app, image: app}]}
status: {phase: Running, containerStatuses: [{name: app, imageID: "app@sha256:bb"}]}
---
# A custom kind with a template, whose quantities the API server leaves as they were written.
apiVersion: example.com/v1
kind: Pipeline
metadata: {name: serve, namespace: batch}
spec:
  template:
    metadata: {labels: {app: serve}}
    spec: {containers: [{name: model, image: model, resources: {requests: {cpu: 0.5, memory: 2048Mi}}}]}
section: Controllers
expect:
  PodLabels: {app: serve}
  Containers:
    - Name: model
      Image: model
      Resource: {Requests: {CPU: 500m, Memory: 2Gi}, Limits: {CPU: "0", Memory: "0"}, SpecAppliedConvergedCount: 0}
---
apiVersion: v1
kind: Pod
metadata: {name: serve-a, namespace: batch}
owners: [Pipeline/serve]
---
apiVersion: v1
kind: ReplicationController
metadata: {name: legacy, namespace: shop-eu, labels: {app: legacy}}
spec: {template: {metadata: {labels: {app: legacy}}, spec: {containers: [{name: app, image: app}]}}}
section: Controllers
expect: {PodLabels: {app: legacy}}
---
apiVersion: v1
kind: Pod
metadata: {name: legacy-a, namespace: shop-eu}
owners: [ReplicationController/legacy]
---
apiVersion: v1
kind: Pod
metadata: {name: bare, namespace: shop-eu, labels: {app: bare}, annotations: {why: debugging}}
status: {phase: Running}
section: Controllers
expect: {PodLabels: {app: bare}, PodAnnotations: {why: debugging}, PodCount: 1}
---
apiVersion: v1
kind: Pod
metadata: {name: owned-by-a-pod, namespace: shop-eu}
owners: [Pod/bare]
---
apiVersion: v1
kind: Pod
metadata: {name: static, namespace: shop-eu}
owners: [Node/idle]
section: Controllers
expect: {}
---
# Its owner's name is in use again, with another UID.
apiVersion: v1
kind: Pod
metadata:
  name: orphan
  namespace: shop
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-abc, uid: of-an-earlier-one}]
section: Controllers
expect: {}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: of-an-unknown-kind
  namespace: shop-eu
  ownerReferences: [{apiVersion: removed.example.com/v1, kind: Rollout, name: gone, uid: gone}]
spec:
  selector: {matchLabels: {app: left}}
  template: {metadata: {labels: {app: left}}, spec: {containers: [{name: app, image: app}]}}
section: Controllers
expect: {PodLabels: {app: left}}
---
apiVersion: v1
kind: Pod
metadata: {name: left-a, namespace: shop-eu}
owners: [ReplicaSet/of-an-unknown-kind]
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota, namespace: batch}
---
apiVersion: v1
kind: LimitRange
metadata: {name: range, namespace: shop-eu}
spec: {limits: []}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed, namespace: shop}
spec: {podSelector: {}}
