# Every key that numawatch 0.1 knows. It stands for what users have stored, so it must never be rewritten.
nodeName: worker-0
sysfs: /host/sys
cgroupRoot: /host/sys/fs/cgroup
procfs: /host/proc
kubeletDir: /host/kubelet
podresourcesSocket: unix:///host/kubelet/pod-resources/kubelet.sock
kubeletConfig: /host/kubelet.yaml
kubeletConfigDir: /host/kubelet.conf.d
configz: prefer
kubeletUrl: https://127.0.0.1:10250
kubeletCa: /host/ca.crt
topologyManagerPolicy: restricted
topologyManagerScope: pod
kubeconfig: /host/kubeconfig
context: production
namespace: batch
from: node.json
output: json

exclude:
  "*": [hugepages-2Mi]
  worker-3: [example.com/fpga]
excludePod: [kube-system/*]
fingerprint: true
fingerprintMethod: all
omitUnmanagedMemory: true

listen: ":9110"
detailListen: "off"
statusFile: /run/numawatch/status.json
oneShot: false
noPublish: false
owner: false
timingAnnotations: true
pollInterval: 20s
eventAfter: 2m
logFormat: json
logLevel: debug

eviction: dry-run
advertiseReclaimed: true
katalystPluginDir: /host/katalyst
evictionInterval: 10s
evictionToleration: 2m
evictionPause: 1m
evictionRetry: 2m
evictionWarmUp: 3m
evictionLimit: 3/10m
evictionMaxGrace: 30s
reclaimedUpdateInterval: 1m
evictionHard: {cpu: 2, memory: 1.1}
evictionSoft: {cpu: 1.5, memory: 0.9}
reclaimedShare: 0.7
evictBarePods: true
evictionCharge: requests
evictionSkipZero: [cpu]
reclaimedCpuResource: example.com/spare-millicpu
reclaimedMemoryResource: example.com/spare-memory

diff: published.yaml
fromXml: machine.xml
toXml: saved.xml
pod: batch/train
replicas: 3
node: worker-1
allNodes: false
all: true
limitRange: false
selector: pool=fast
watch: false
informerMode: Dedicated
strict: true
outputFile: report.json
quiet: true
zones: true
