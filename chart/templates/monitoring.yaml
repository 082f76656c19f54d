{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.serviceMonitor.enabled }}
{{- range $component := include "truename.components" . | splitList " " }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "truename.name" (list $ $component) }}-metrics
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "truename.labels" (list $ $component) | nindent 4 }}
    truename/metrics: "true"
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "truename.selector" (list $ $component) | nindent 4 }}
  ports:
    - {name: metrics, port: {{ get (dict "server" 9153 "relay" 9154 "node" $.Values.node.ports.metrics) $component }}}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "truename.fullname" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $monitoring.serviceMonitor.labels }}
spec:
  # The alerts and the dashboard select job="truename".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "truename.releaseSelector" . | nindent 6 }}
      truename/metrics: "true"
  endpoints:
    - port: metrics
      interval: {{ $monitoring.serviceMonitor.interval }}
      # The label "namespace" of the metrics by workload is the client's, and must not give way to the server's.
      honorLabels: true
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- end }}
{{- if $monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "truename.fullname" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $monitoring.alerts.labels }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "truename.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $monitoring.dashboard.labels }}
data:
  truename.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
