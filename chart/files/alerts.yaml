# Each alert counts servers or adds them up, so a fault on 5,000 nodes is one alert. Those about one namespace or
# node are silent while the whole cluster has the same fault.
groups:
  - name: truename
    rules:
      - alert: TruenameDown
        expr: >-
          absent(up{job="truename"} == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No truename server can be scraped.
          description: Look at the pods. If they are healthy, monitoring cannot reach them.
      - alert: TruenameFailures
        expr: >-
          sum by (service) (rate(coredns_dns_responses_total{job="truename", rcode=~"SERVFAIL|REFUSED", plugin!="policy"}[5m]))
          / sum by (service) (rate(coredns_dns_responses_total{job="truename"}[5m])) > 0.03
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: More than 3% of queries fail.
          description: The errors directive logs the reason for each failure.
      - alert: TruenameSlow
        expr: >-
          histogram_quantile(0.99,
          sum by (service, le) (rate(coredns_dns_request_duration_seconds_bucket{job="truename"}[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One query in a hundred takes more than a second.
          description: Cluster names never wait for long, so look at the upstreams.
      - alert: TruenameClusterDataStale
        expr: >-
          count by (service) (max by (service, instance) (truename_cluster_data_age_seconds{job="truename"}) > 120)
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: Servers answer from cluster data that is more than two minutes old.
          description: They have lost the API server or every relay, and miss new Services and pods.
      - alert: TruenameNeverSynced
        expr: >-
          count by (service) (truename_cluster_synced{job="truename"} == 0)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Servers have not yet read the cluster.
          description: Their logs say why the API server or the relay is not answering.
      - alert: TruenameUnconfirmedDenials
        expr: >-
          sum by (service) (rate(truename_cluster_confirmations_total{job="truename", outcome=~"unconfirmed|doubtful"}[5m])) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Pod names are denied without the API server's confirmation.
          description: The API server is slow, or a client asks for missing names faster than the budget allows.
      - alert: TruenameForwardingLoop
        expr: >-
          count by (to) (truename_forward_loop_quarantined{job="truename"} == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: An upstream sends queries back to the cluster's DNS.
          description: Point forward, or the node's resolv.conf, at a real resolver.
      - alert: TruenameUpstreamDown
        expr: >-
          count by (to) (truename_forward_upstream_down{job="truename"} == 1)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: An upstream fails its health checks.
          description: Other upstreams, if there are any, carry its queries.
      - alert: TruenameOverloaded
        expr: >-
          sum by (service) (rate(truename_forward_overload_rejects_total{job="truename"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Queries are refused because too many wait for upstreams.
          description: The heaviest clients are refused first. Find them, or the slow upstream.
      - alert: TruenameReloadFailed
        expr: >-
          count by (service) (increase(coredns_reload_failed_total{job="truename"}[15m]) > 0)
        labels: { severity: warning }
        annotations:
          summary: A changed Corefile was refused.
          description: The old one still serves, but a new pod will not start.
      - alert: TruenameLastGoodCorefile
        expr: count by (service) (truename_corefile_last_good{job="truename"} == 1)
        labels: { severity: critical }
        annotations:
          summary: A server has restarted on its last good Corefile.
          description: The present one cannot start, so neither can a new pod. The log names the error.
      - alert: TruenameStateNotSaved
        expr: >-
          count by (service) (increase(truename_state_failures_total{job="truename"}[5m]) > 0)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A server cannot save its state.
          description: If it restarts in an outage, it will not answer. The log names the cause.
      - alert: TruenamePanics
        expr: >-
          count by (service) (increase(coredns_panics_total{job="truename"}[15m]) > 0)
        labels: { severity: warning }
        annotations:
          summary: A server met an error in its own code.
          description: It goes on serving. Please report the stack trace in its log.
      - alert: TruenameNodeSetupFailing
        expr: >-
          count by (errortype) (increase(coredns_nodecache_setup_errors_total{job="truename"}[5m]) > 0)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Nodes cannot set up their interface, rules or Corefile.
          description: The node's log quotes the program that failed.
      - alert: TruenameNodeWithoutFallback
        expr: >-
          count(max by (instance) (truename_node_fallback_servers{job="truename"}) == 0)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Nodes reach no central server to fall back to.
          description: If such a node's server dies, its pods have no DNS until it is back.
      - alert: TruenameRelayDropsNodes
        expr: >-
          sum(increase(truename_relay_feeds_dropped_total{job="truename"}[10m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Relays keep dropping nodes that do not keep up.
          description: Those nodes are short of CPU or bandwidth, and their data is late.
      - alert: TruenameNamespaceFailures
        expr: >-
          sum by (namespace) (rate(truename_workload_responses_total{job="truename", rcode=~"SERVFAIL|REFUSED"}[5m])) > 0.1
          > 0.1 * sum by (namespace) (rate(truename_workload_responses_total{job="truename"}[5m]))
          unless on () ALERTS{alertname="TruenameFailures"}
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than 10% of one namespace's queries fail.
          description: truename top --since 30m --namespace names the workload, the name and the cause.
      - alert: TruenameNamespaceSlow
        expr: >-
          sum by (namespace) (rate(truename_workload_slow_responses_total{job="truename"}[5m])) > 0.1
          > 0.1 * sum by (namespace) (rate(truename_workload_responses_total{job="truename"}[5m]))
          unless on () ALERTS{alertname="TruenameSlow"}
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than 10% of one namespace's replies are slow.
          description: truename top --since 30m --namespace names the workload, the name and the upstream.
      - alert: TruenameNodeFailures
        expr: >-
          sum by (node) (rate(truename_workload_responses_total{job="truename", rcode=~"SERVFAIL|REFUSED"}[5m])) > 0.1
          > 0.1 * sum by (node) (rate(truename_workload_responses_total{job="truename"}[5m]))
          unless on () ALERTS{alertname="TruenameFailures"}
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than 10% of the queries to one node's server fail.
          description: Run truename top --since 30m beside that server, or with --fleet on a relay.
      - alert: TruenamePolicyUnknownClients
        expr: >-
          sum by (service) (rate(truename_policy_denials_total{job="truename", reason="unknown", action="refused"}[5m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The policy fails queries from addresses that belong to no known pod.
          description: truename top --since 30m shows the addresses. Exempt those that are not pods.
