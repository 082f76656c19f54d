{{/* Templates that differ by component take (list $ "server"), (list $ "relay") or (list $ "node"). */}}

{{- define "truename.fullname" -}}
{{- $name := contains "truename" .Release.Name | ternary .Release.Name (printf "%s-truename" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 48 | trimSuffix "-" -}}
{{- end -}}

{{- define "truename.name" -}}
{{ include "truename.fullname" (first .) }}-{{ last . }}
{{- end -}}

{{- define "truename.serviceName" -}}
{{- .Values.service.name | default (include "truename.fullname" .) -}}
{{- end -}}

{{/* The components of this shape, separated by spaces. */}}
{{- define "truename.components" -}}
{{- get (dict "deployment" "server" "daemonset" "relay node" "both" "server relay node") .Values.shape -}}
{{- end -}}

{{/* The component behind the DNS Service. */}}
{{- define "truename.central" -}}
{{- eq .Values.shape "daemonset" | ternary "relay" "server" -}}
{{- end -}}

{{- define "truename.releaseSelector" -}}
app.kubernetes.io/name: truename
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end -}}

{{- define "truename.selector" -}}
{{ include "truename.releaseSelector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "truename.labels" -}}
{{ include "truename.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{- define "truename.metadata" -}}
name: {{ include "truename.name" . }}
namespace: {{ (first .).Release.Namespace }}
labels: {{- include "truename.labels" . | nindent 2 }}
{{- end -}}

{{- define "truename.podMetadata" -}}
{{- $values := get (first .).Values (last .) -}}
labels: {{- merge (include "truename.labels" . | fromYaml) $values.podLabels | toYaml | nindent 2 }}
annotations: {{ toJson $values.podAnnotations }}
{{- end -}}

{{- define "truename.podSettings" -}}
{{- $root := first . -}}
{{- $values := get $root.Values (last .) -}}
{{- $tolerations := $values.tolerations -}}
{{- with $root.Values.node.startupTaint -}}
{{- /* Or a cluster whose nodes are all new would never start. */ -}}
{{- $tolerations = append $tolerations (dict "key" . "operator" "Exists") -}}
{{- end -}}
serviceAccountName: {{ include "truename.name" . }}
priorityClassName: {{ quote $values.priorityClassName }}
dnsPolicy: Default
imagePullSecrets: {{ toJson $root.Values.imagePullSecrets }}
nodeSelector: {{ toJson $values.nodeSelector }}
{{- if or $values.affinity (eq (last .) "node") }}
affinity: {{ toJson $values.affinity }}
{{- else }}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: topology.kubernetes.io/zone
          labelSelector:
            matchLabels: {{- include "truename.selector" . | nindent 14 }}
{{- end }}
tolerations: {{- toYaml $tolerations | nindent 2 }}
{{- end -}}

{{- define "truename.unprivileged" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
# The image's Node binary carries this capability, and cannot be started without it.
capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{/* Not flags, so that an image from before saved state still starts. */}}
{{- define "truename.stateEnvironment" -}}
- {name: TRUENAME_STATE_DIR, value: /var/lib/truename}
- name: TRUENAME_POD_UID
  valueFrom: {fieldRef: {fieldPath: metadata.uid}}
{{- end -}}

{{/* Takes (list $ .Values.image). */}}
{{- define "truename.image" -}}
{{- $image := last . -}}
image: "{{ $image.repository }}:{{ $image.tag | default (first .).Chart.AppVersion }}"
imagePullPolicy: {{ $image.pullPolicy }}
{{- end -}}

{{- define "truename.relaySecret" -}}
{{- .Values.relay.tlsSecret | default (include "truename.name" (list . "relay")) -}}
{{- end -}}

{{- define "truename.relayHost" -}}
{{ include "truename.name" (list . "relay") }}.{{ .Release.Namespace }}.svc
{{- end -}}
