{{- if ne .Values.shape "deployment" }}
{{- $this := list . "node" }}
{{- $values := .Values.node }}
{{- $onHost := not $values.localRedirect }}
{{- $relayVariable := include "truename.name" (list . "relay") | upper | replace "-" "_" }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "truename.metadata" $this | nindent 2 }}
spec:
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: {{ $values.maxSurge }}, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "truename.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "truename.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "truename.podSettings" $this | nindent 6 }}
      hostNetwork: {{ $onHost }}
      # A node cannot look up a name, so it finds the Services' addresses in its environment.
      enableServiceLinks: true
      containers:
        - name: node
          {{- include "truename.image" (list . (ternary .Values.nodeImage .Values.image $onHost)) | nindent 10 }}
          args:
            {{- if $onHost }}
            - "--localip={{ join "," $values.localIPs }}"
            {{- if $values.serveNodeAddress }}
            - --nodeip=$(NODE_IPS)
            {{- end }}
            {{- with $values.clients }}
            - "--clients={{ join "," . }}"
            {{- end }}
            - --health-port={{ $values.ports.health }}
            - --syncinterval=15s
            - --skipteardown={{ $values.skipTeardown }}
            {{- /* Unlike a volume, /dev is new in each container. */}}
            - --probe-directory=/dev/truename
            {{- else }}
            - node
            - --nodeip=$(POD_IPS)
            - --setupiptables=false
            {{- end }}
            - --conf=/dev/shm/Corefile
            - --upstreamsvc={{ .Release.Namespace }}/{{ include "truename.name" (list . "upstream") }}
            - --cluster-domain={{ .Values.clusterDomain }}
            - --metrics-listen-address=
            - --complete-search-path={{ $values.completeSearchPath }}
            - "--relay={{ .Values.relay.clusterIP | default (printf "$(%s_SERVICE_HOST)" $relayVariable) }}"
            - --relay-server-name={{ include "truename.relayHost" . }}
            - --relay-ca=/etc/truename/relay/ca.crt
            - --relay-token=/etc/truename/relay/token
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          resources: {{ toJson $values.resources }}
          {{- if $onHost }}
          env:
            {{- include "truename.stateEnvironment" . | nindent 12 }}
            - name: NODE_IPS
              valueFrom: {fieldRef: {fieldPath: status.hostIPs}}
          # It declares no ports, which would keep a second pod off the node. Two pods share them in an
          # upgrade, so the probes use files. There is no readiness probe: the controller deletes an old
          # pod the moment that it is unready. A pod that cannot get ready waits and is not restarted.
          startupProbe:
            exec: {command: [unlink, /dev/truename/ready]}
            periodSeconds: 3
            timeoutSeconds: 10
            failureThreshold: 100000000
          livenessProbe:
            exec: {command: [unlink, /dev/truename/alive]}
            periodSeconds: 30
            timeoutSeconds: 10
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The legacy back end of iptables needs NET_RAW.
            capabilities: {drop: [ALL], add: [NET_ADMIN, NET_RAW, NET_BIND_SERVICE]}
            seccompProfile: {type: RuntimeDefault}
          {{- else }}
          env:
            {{- include "truename.stateEnvironment" . | nindent 12 }}
            - name: POD_IPS
              valueFrom: {fieldRef: {fieldPath: status.podIPs}}
          ports:
            - {name: dns, containerPort: 53, protocol: UDP}
            - {name: dns-tcp, containerPort: 53, protocol: TCP}
          livenessProbe:
            httpGet: {path: /health, port: {{ $values.ports.health }}}
            initialDelaySeconds: 60
            timeoutSeconds: 5
            failureThreshold: 5
          readinessProbe:
            httpGet: {path: /ready, port: {{ $values.ports.ready }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 5
          # Cilium takes a moment to stop sending queries here.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          securityContext: {{- include "truename.unprivileged" . | nindent 12 }}
          {{- end }}
          volumeMounts:
            - {name: corefile, mountPath: /etc/coredns, readOnly: true}
            - {name: kube-dns, mountPath: /etc/kube-dns, readOnly: true}
            - {name: relay, mountPath: /etc/truename/relay, readOnly: true}
            - {name: truename-state, mountPath: /var/lib/truename}
            {{- if $onHost }}
            - {name: xtables-lock, mountPath: /run/xtables.lock}
            {{- end }}
            {{- range $values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: corefile
          configMap: {name: {{ include "truename.name" $this }}-template}
        - name: kube-dns
          configMap: {name: kube-dns, optional: true}
        - name: relay
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: truename, expirationSeconds: 3600}
              - secret:
                  name: {{ include "truename.relaySecret" . }}
                  items: [{key: ca.crt, path: ca.crt}]
        - name: truename-state
          {{- if and $onHost $values.stateHostPath }}
          hostPath: {path: {{ quote $values.stateHostPath }}, type: DirectoryOrCreate}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- if $onHost }}
        - name: xtables-lock
          hostPath: {path: /run/xtables.lock, type: FileOrCreate}
        {{- end }}
        {{- range $values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- if not $onHost }}
---
apiVersion: cilium.io/v2
kind: CiliumLocalRedirectPolicy
metadata: {{- include "truename.metadata" $this | nindent 2 }}
spec:
  redirectFrontend:
    serviceMatcher:
      serviceName: {{ include "truename.serviceName" . }}
      namespace: {{ .Release.Namespace }}
  redirectBackend:
    localEndpointSelector:
      matchLabels: {{- include "truename.selector" $this | nindent 8 }}
    toPorts:
      - {name: dns, port: "53", protocol: UDP}
      - {name: dns-tcp, port: "53", protocol: TCP}
{{- end }}
{{- end }}
