apiVersion: v1
kind: ConfigMap
metadata: {{- include "truename.metadata" (list . (include "truename.central" .)) | nindent 2 }}
data:
  Corefile: | {{- tpl .Values.corefile . | nindent 4 }}
{{- if ne .Values.shape "deployment" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "truename.metadata" (list . "node") | nindent 2 }}
data:
  Corefile.base: | {{- tpl .Values.node.corefile . | nindent 4 }}
{{- end }}
