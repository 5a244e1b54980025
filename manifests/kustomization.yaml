# The chart's defaults as plain files: `kubectl apply -k manifests`. See docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crd.yaml
  - rbac.yaml
  - policy.yaml
  - daemonset.yaml
