{{- if ne .Values.shape "deployment" }}
{{- $this := list . "node" }}
{{- $values := .Values.node }}
{{- $relayVariable := include "truename.name" (list . "relay") | upper | replace "-" "_" }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "truename.metadata" $this | nindent 2 }}
spec:
  # The new pod shares the old one's ports, so the old one answers about half of its probes.
  # Only a long run of them without one failure shows that the new one works.
  minReadySeconds: 40
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: {{ $values.maxSurge }}, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "truename.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "truename.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "truename.podSettings" $this | nindent 6 }}
      hostNetwork: true
      enableServiceLinks: {{ not .Values.relay.clusterIP }}
      containers:
        # It declares no ports: on the host's network they would keep a second pod off the node.
        - name: node
          {{- include "truename.image" (list . .Values.nodeImage) | nindent 10 }}
          args:
            - "--localip={{ join "," $values.localIPs }}"
            {{- if $values.serveNodeAddress }}
            - --nodeip=$(NODE_IPS)
            {{- end }}
            {{- with $values.clients }}
            - "--clients={{ join "," . }}"
            {{- end }}
            - --conf=/dev/shm/Corefile
            - --upstreamsvc={{ .Release.Namespace }}/{{ include "truename.serviceName" . }}
            - --cluster-domain={{ .Values.clusterDomain }}
            - --health-port={{ $values.ports.health }}
            - --metrics-listen-address=
            - --syncinterval=15s
            - --skipteardown={{ $values.skipTeardown }}
            - --complete-search-path={{ $values.completeSearchPath }}
            - "--relay={{ .Values.relay.clusterIP | default (printf "$(%s_SERVICE_HOST)" $relayVariable) }}"
            - --relay-server-name={{ include "truename.relayHost" . }}
            - --relay-ca=/etc/truename/relay/ca.crt
            - --relay-token=/etc/truename/relay/token
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_IPS
              valueFrom: {fieldRef: {fieldPath: status.hostIPs}}
          livenessProbe:
            httpGet: {path: /health, port: {{ $values.ports.health }}, host: {{ first $values.localIPs | quote }}}
            initialDelaySeconds: 60
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /ready, port: {{ $values.ports.ready }}}
            periodSeconds: 2
            failureThreshold: 1
            timeoutSeconds: 2
          resources: {{ toJson $values.resources }}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The legacy back end of iptables needs NET_RAW.
            capabilities: {drop: [ALL], add: [NET_ADMIN, NET_RAW, NET_BIND_SERVICE]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: corefile, mountPath: /etc/coredns, readOnly: true}
            - {name: kube-dns, mountPath: /etc/kube-dns, readOnly: true}
            - {name: relay, mountPath: /etc/truename/relay, readOnly: true}
            - {name: xtables-lock, mountPath: /run/xtables.lock}
            {{- range $values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: corefile
          configMap: {name: {{ include "truename.name" $this }}}
        - name: kube-dns
          configMap: {name: kube-dns, optional: true}
        - name: relay
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: truename, expirationSeconds: 3600}
              - secret:
                  name: {{ include "truename.relaySecret" . }}
                  items: [{key: ca.crt, path: ca.crt}]
        - name: xtables-lock
          hostPath: {path: /run/xtables.lock, type: FileOrCreate}
        {{- range $values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
