{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
{{ include "numawatch.metadata" (list . "numawatch" .Release.Namespace) }}
spec:
  clusterIP: None
  # An agent that is not ready is the one whose metrics matter.
  publishNotReadyAddresses: true
  selector: {{- include "numawatch.agentSelector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9110, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: numawatch
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "numawatch.labelsWith" (list . .Values.serviceMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: numawatch}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: numawatch
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "numawatch.labelsWith" (list . .Values.alerts.labels) | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: numawatch-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "numawatch.labelsWith" (list . .Values.dashboard.labels) | nindent 4 }}
data:
  numawatch.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
