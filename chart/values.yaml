# deployment: central servers, in place of CoreDNS.
# daemonset:  a server on every node, fed by relays that also serve DNS as the nodes' fallback.
# both:       a server on every node, fed by relays, with central servers as the fallback.
shape: deployment

clusterDomain: cluster.local
# Replaces the release's name in the names of objects.
fullnameOverride: ""

# Build both from the Dockerfile and push them to a registry of yours. The tag defaults to the chart's appVersion.
image: { repository: truename, tag: "", pullPolicy: IfNotPresent }
nodeImage: { repository: truename-node, tag: "", pullPolicy: IfNotPresent }
imagePullSecrets: []

# The Service in front of the central servers, or of the relays in the daemonset shape.
service:
  # False joins a Service that exists, such as kube-dns. Give its name, and its selector as podLabels.
  create: true
  name: ""
  # What kubelet's clusterDNS says, if pods ask the Service.
  clusterIP: ""
  ipFamilyPolicy: PreferDualStack
  annotations: {}

# The one Corefile of every shape: central servers and relays run it, and nodes get it from the relays.
# It passes through Helm's tpl.
corefile: |
  .:53 {
      errors
      health {
          lameduck 5s
      }
      ready
      workloads
      kubernetes {{ .Values.clusterDomain }} in-addr.arpa ip6.arpa {
          pods insecure
          fallthrough in-addr.arpa ip6.arpa
      }
      {{- include "truename.k8sGateway" . }}
      prometheus :9153
      forward . /etc/resolv.conf
      cache 30
      loop
      reload
      loadbalance
  }

# Names from Ingresses, routes and Services. With a zone, the default Corefile gets "k8s_gateway", and the roles
# get what its resources need.
k8sGateway:
  zones: []
  # Also HTTPRoute, TLSRoute, GRPCRoute, DNSEndpoint and Node.
  resources: [Ingress, Service]
  # Answer with the cluster IP behind the load balancer, and give every annotated Service its alias.
  clusterIPs: true
  # Other names in the zones, and other types than addresses, come from the upstreams.
  fallthrough: true
  # The zones of each namespace, as in {shop: [shop.example.com]}. Without any, every namespace may claim any name.
  grants: {}

rbac:
  # Needed by "pods verified" and "autopath @kubernetes". "workloads" or "policy" in `corefile` implies it,
  # and for relays so does node.completeSearchPath.
  watchPods: false
  # Needed by "multicluster".
  watchServiceImports: false
  # Needed by a "k8s_gateway" in your own Corefile. k8sGateway.zones implies those of its resources.
  watchIngresses: false
  watchGatewayAPI: false
  watchDNSEndpoints: false
  watchNodes: false

server:
  replicas: 2
  maxUnavailable: 1
  # true, false or auto: one unless the pods join another workload, whose own budget may cover them.
  disruptionBudget: auto
  priorityClassName: system-cluster-critical
  resources:
    requests: { cpu: 100m, memory: 70Mi }
    limits: { memory: 170Mi }
  extraArgs: []
  extraVolumes: []
  extraVolumeMounts: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: { kubernetes.io/os: linux }
  # Empty prefers different zones.
  affinity: {}
  tolerations:
    - { key: CriticalAddonsOnly, operator: Exists }
    - { key: node-role.kubernetes.io/control-plane, effect: NoSchedule }

relay:
  replicas: 2
  maxUnavailable: 1
  disruptionBudget: auto
  priorityClassName: system-cluster-critical
  # Nodes reach the relays at this Service's address, since they cannot look up a name. Empty lets Kubernetes pick.
  clusterIP: ""
  # A Secret with tls.crt, tls.key and ca.crt, for the name FULLNAME-relay.NAMESPACE.svc. Empty makes one.
  tlsSecret: ""
  resources:
    requests: { cpu: 200m, memory: 256Mi }
    limits: { memory: 1Gi }
  extraArgs: []
  extraVolumes: []
  extraVolumeMounts: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: { kubernetes.io/os: linux }
  # Empty prefers different zones.
  affinity: {}
  tolerations:
    - { key: CriticalAddonsOnly, operator: Exists }
    - { key: node-role.kubernetes.io/control-plane, effect: NoSchedule }

node:
  # For Cilium: ordinary pods that a local redirect policy sends the Service's traffic to. They run
  # `image`, without privileges, and ignore localIPs, serveNodeAddress, clients, skipTeardown and
  # stateHostPath.
  localRedirect: false
  # Put on every node. Add the Service's cluster IP to take over its traffic without touching kubelet
  # (not with kube-proxy in IPVS mode).
  localIPs: [169.254.20.10]
  # Also serve on the node's own addresses, for a kubelet whose clusterDNS is the node.
  serveNodeAddress: true
  # The networks that may ask the node's own addresses. Empty means the private ranges.
  clients: []
  # A taint that nodes register with. The relay removes it once the node's server is ready.
  startupTaint: ""
  # Answers an outside name in one round trip.
  completeSearchPath: false
  # Leaves the interface and all the rules when the last pod on a node ends.
  skipTeardown: false
  # Where a node saves what a restart needs, so that it outlives the pod. Empty keeps it in the pod.
  stateHostPath: /var/lib/truename
  # How many nodes run an old and a new pod at once during an upgrade.
  maxSurge: 10%
  # On the host's network. The Corefile must say the same.
  ports: { health: 9254, ready: 9255, metrics: 9253 }
  # What is a node's own. Names that it forwards to the central servers are answered as `corefile` says.
  # It passes through Helm's tpl, and is then a node-cache template.
  corefile: |
    .:53 {
        bind __PILLAR__LOCAL__DNS__
        health :{{ .Values.node.ports.health }}
        ready :{{ .Values.node.ports.ready }}
        prometheus :{{ .Values.node.ports.metrics }}
        forward . __PILLAR__CLUSTER__DNS__
    }
  priorityClassName: system-node-critical
  resources:
    requests: { cpu: 25m, memory: 90Mi }
    limits: { memory: 256Mi }
  extraArgs: []
  extraVolumes: []
  extraVolumeMounts: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: { kubernetes.io/os: linux }
  affinity: {}
  tolerations:
    - operator: Exists

monitoring:
  # These two need the Prometheus Operator's resource types.
  serviceMonitor: { enabled: false, interval: 30s, labels: {} }
  alerts: { enabled: false, labels: {} }
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: { enabled: false, labels: { grafana_dashboard: "1" } }
