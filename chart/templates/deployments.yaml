{{- range $component := without (include "truename.components" . | splitList " ") "node" }}
{{- $this := list $ $component }}
{{- $values := get $.Values $component }}
{{- $isRelay := eq $component "relay" }}
{{- $servesDns := eq $component (include "truename.central" $) }}
{{- /* A relay runs the central Corefile too, and so needs the files that it imports and reads. */}}
{{- $central := get $.Values (include "truename.central" $) }}
{{- $volumes := dict }}
{{- range concat $central.extraVolumes $values.extraVolumes }}{{ $_ := set $volumes .name . }}{{ end }}
{{- $mounts := dict }}
{{- range concat $central.extraVolumeMounts $values.extraVolumeMounts }}{{ $_ := set $mounts .mountPath . }}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "truename.metadata" $this | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "truename.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "truename.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "truename.podSettings" $this | nindent 6 }}
      enableServiceLinks: false
      {{- /* The scheduler ignores a node that lacks any key listed here, so zones are left to affinity. */}}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "truename.selector" $this | nindent 14 }}
      containers:
        - name: {{ $component }}
          {{- include "truename.image" (list $ $.Values.image) | nindent 10 }}
          args:
            {{- if $isRelay }}
            - relay
            - --listen=:8443
            - --tls-cert=/etc/truename/tls/tls.crt
            - --tls-key=/etc/truename/tls/tls.key
            - --allow={{ $.Release.Namespace }}/{{ include "truename.name" (list $ "node") }}
            - --status=:9154
            {{- with $.Values.node.startupTaint }}
            - --remove-taint={{ . }}
            {{- end }}
            {{- end }}
            - --conf=/etc/coredns/Corefile
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{- include "truename.stateEnvironment" $ | nindent 12 }}
          ports:
            {{- if $servesDns }}
            - {name: dns, containerPort: 53, protocol: UDP}
            - {name: dns-tcp, containerPort: 53, protocol: TCP}
            {{- end }}
            {{- if $isRelay }}
            - {name: relay, containerPort: 8443}
            {{- end }}
            - {name: metrics, containerPort: {{ ternary 9154 9153 $isRelay }}}
          livenessProbe:
            httpGet: {path: /health, port: {{ ternary 9154 8080 $isRelay }}}
            initialDelaySeconds: 60
            timeoutSeconds: 5
            failureThreshold: 5
          readinessProbe:
            httpGet: {path: /ready, port: {{ ternary 8181 9154 $servesDns }}}
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{ toJson $values.resources }}
          securityContext: {{- include "truename.unprivileged" $ | nindent 12 }}
          volumeMounts:
            - {name: corefile, mountPath: /etc/coredns, readOnly: true}
            - {name: truename-state, mountPath: /var/lib/truename}
            {{- if $isRelay }}
            - {name: tls, mountPath: /etc/truename/tls, readOnly: true}
            {{- end }}
            {{- range $mounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: corefile
          configMap: {name: {{ include "truename.name" (list $ (include "truename.central" $)) }}}
        - name: truename-state
          emptyDir: {}
        {{- if $isRelay }}
        - name: tls
          secret: {secretName: {{ include "truename.relaySecret" $ }}}
        {{- end }}
        {{- range $volumes }}
        - {{ toJson . }}
        {{- end }}
{{- /* Pods with another workload's labels may be under its budget, and two budgets forbid every eviction. */}}
{{- $isJoined := or (hasKey $values.podLabels "k8s-app") (and $servesDns (not $.Values.service.create)) }}
{{- if ternary $values.disruptionBudget (not $isJoined) (kindIs "bool" $values.disruptionBudget) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "truename.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: {{ $values.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "truename.selector" $this | nindent 6 }}
{{- end }}
{{- end }}
