{{- $central := list . (include "truename.central" .) }}
{{- if .Values.service.create }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "truename.serviceName" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "truename.labels" $central | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  {{- with .Values.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  ipFamilyPolicy: {{ .Values.service.ipFamilyPolicy }}
  selector: {{- include "truename.selector" $central | nindent 4 }}
  ports:
    - {name: dns, port: 53, protocol: UDP}
    - {name: dns-tcp, port: 53, protocol: TCP}
{{- end }}
{{- if ne .Values.shape "deployment" }}
---
# The central servers at an address that no node takes over.
apiVersion: v1
kind: Service
metadata: {{- include "truename.metadata" (list . "upstream") | nindent 2 }}
spec:
  ipFamilyPolicy: {{ .Values.service.ipFamilyPolicy }}
  {{- $joined := (get .Values (last $central)).podLabels }}
  {{- if and $joined (not .Values.service.create) }}
  selector: {{ toJson $joined }}
  {{- else }}
  selector: {{- include "truename.selector" $central | nindent 4 }}
  {{- end }}
  ports:
    - {name: dns, port: 53, protocol: UDP}
    - {name: dns-tcp, port: 53, protocol: TCP}
---
apiVersion: v1
kind: Service
metadata: {{- include "truename.metadata" (list . "relay") | nindent 2 }}
spec:
  {{- with .Values.relay.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector: {{- include "truename.selector" (list . "relay") | nindent 4 }}
  ports:
    - {name: relay, port: 443, targetPort: 8443, protocol: TCP}
{{- end }}
