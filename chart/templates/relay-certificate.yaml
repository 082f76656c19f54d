{{- if and (ne .Values.shape "deployment") (not .Values.relay.tlsSecret) }}
apiVersion: v1
kind: Secret
metadata: {{- include "truename.metadata" (list . "relay") | nindent 2 }}
type: kubernetes.io/tls
{{- /* An upgrade keeps the certificate, since running nodes trust only its authority. */}}
{{- with lookup "v1" "Secret" .Release.Namespace (include "truename.relaySecret" .) }}
data: {{ toJson .data }}
{{- else }}
{{- $host := include "truename.relayHost" . }}
{{- $authority := genCA "truename relay authority" 3650 }}
{{- $certificate := genSignedCert "truename relay" nil (list $host) 3650 $authority }}
data:
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
{{- end }}
{{- end }}
