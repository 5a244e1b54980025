# An example: a second scheduler that reads the objects. See docs/scheduler.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system
resources:
  - rbac.yaml
  - deployment.yaml
configMapGenerator:
  # Not named like the lease: kustomize would add its hash to that name in the role too.
  - name: topology-aware-scheduler-config
    files: [config.yaml]
