{{- /*
The CRD is shared, so it is created if it is missing, and never changed or deleted.
Helm 4 would apply a file in crds/ over another exporter's, and fail on the conflict.
*/ -}}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- if and .Values.createCRD (not (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name)) }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- toYaml $crd }}
{{- end }}
