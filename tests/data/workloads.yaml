# On the node of snapshot-v1-full.json, the first fits and the second does not.
apiVersion: apps/v1
kind: Deployment
metadata: {name: router}
spec:
  selector: {matchLabels: {app: router}}
  template:
    metadata: {labels: {app: router}}
    spec:
      containers:
        - name: app
          image: example.com/router:1
          resources:
            limits: {cpu: 2, memory: 1Gi, hugepages-2Mi: 64Mi, example.com/nic: 1}
---
apiVersion: v1
kind: Pod
metadata: {name: wide}
spec:
  containers:
    - name: app
      image: example.com/wide:1
      resources:
        limits: {cpu: 6, memory: 1Gi}
