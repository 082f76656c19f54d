{{- $gateway := .Values.k8sGateway | default dict }}
{{- $resources := ternary $gateway.resources list (not (empty $gateway.zones)) }}
{{- $namesPods := regexMatch "(?m)^\\s*(workloads|policy)\\s*(\\{|#|$)" (tpl .Values.corefile .) }}
{{- range $component := include "truename.components" . | splitList " " }}
{{- $this := list $ $component }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "truename.metadata" $this | nindent 2 }}
{{- /* A node has no role: its token is only good at the relay. */}}
automountServiceAccountToken: {{ ne $component "node" }}
{{- if ne $component "node" }}
{{- $isRelay := eq $component "relay" }}
{{- $role := printf "%s:%s" $.Release.Namespace (include "truename.name" $this) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels: {{- include "truename.labels" $this | nindent 4 }}
rules:
  - apiGroups: [""]
    resources:
      - services
      - namespaces
      {{- if or $.Values.rbac.watchPods $namesPods (and $isRelay $.Values.node.completeSearchPath) }}
      - pods
      {{- end }}
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  {{- if $.Values.rbac.watchServiceImports }}
  - apiGroups: [multicluster.x-k8s.io]
    resources: [serviceimports]
    verbs: [list, watch]
  {{- end }}
  {{- if or $.Values.rbac.watchIngresses (has "Ingress" $resources) }}
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch]
  {{- end }}
  {{- if or $.Values.rbac.watchGatewayAPI (contains "Route" (join " " $resources)) }}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways, httproutes, tlsroutes, grpcroutes]
    verbs: [list, watch]
  {{- end }}
  {{- if or $.Values.rbac.watchDNSEndpoints (has "DNSEndpoint" $resources) }}
  - apiGroups: [externaldns.k8s.io]
    resources: [dnsendpoints]
    verbs: [list, watch]
  {{- end }}
  {{- if or $.Values.rbac.watchNodes (has "Node" $resources) }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  {{- end }}
  {{- if $isRelay }}
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  {{- if $.Values.node.startupTaint }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels: {{- include "truename.labels" $this | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "truename.name" $this }}
    namespace: {{ $.Release.Namespace }}
{{- end }}
{{- end }}
