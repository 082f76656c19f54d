{{- if and (.Values.k8sGateway | default dict).zones (not (contains "k8s_gateway" (tpl .Values.corefile .))) }}
{{- fail "k8sGateway.zones has no effect on this corefile; put the line {{- include \"truename.k8sGateway\" . }} into its server block" }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "truename.metadata" (list . (include "truename.central" .)) | nindent 2 }}
data:
  Corefile: | {{- tpl .Values.corefile . | nindent 4 }}
{{- if ne .Values.shape "deployment" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "truename.name" (list . "node") }}-template
  namespace: {{ .Release.Namespace }}
  labels: {{- include "truename.labels" (list . "node") | nindent 4 }}
data:
  Corefile.base: | {{- tpl .Values.node.corefile . | nindent 4 }}
{{- end }}
