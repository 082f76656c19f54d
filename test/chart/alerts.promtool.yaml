# promtool test rules test/chart/alerts.promtool.yaml
rule_files: [../../chart/files/alerts.yaml]
tests:
  - name: a healthy server with passing faults raises nothing
    interval: 1m
    input_series:
      - series: 'up{job="truename", service="dns", instance="a"}'
        values: 1x60
      - series: 'coredns_dns_responses_total{job="truename", service="dns", instance="a", rcode="NOERROR"}'
        values: 0+6000x60
      - series: 'coredns_dns_responses_total{job="truename", service="dns", instance="a", rcode="SERVFAIL"}'
        values: 0+120x60
      - series: 'coredns_dns_request_duration_seconds_bucket{job="truename", service="dns", instance="a", le="0.512"}'
        values: 0+995x60
      - series: 'coredns_dns_request_duration_seconds_bucket{job="truename", service="dns", instance="a", le="2.048"}'
        values: 0+1000x60
      - series: 'coredns_dns_request_duration_seconds_bucket{job="truename", service="dns", instance="a", le="+Inf"}'
        values: 0+1000x60
      - series: 'truename_cluster_data_age_seconds{job="truename", service="dns", instance="a", kind="services"}'
        values: 60x60
      - series: 'truename_cluster_synced{job="truename", service="dns", instance="a"}'
        values: 0 1x59
      - series: 'truename_cluster_confirmations_total{job="truename", service="dns", instance="a", outcome="unconfirmed"}'
        values: 0+10x60
      - series: 'truename_forward_loop_quarantined{job="truename", service="dns", instance="a", to="127.0.0.53:53"}'
        values: 0x60
      - series: 'truename_forward_upstream_down{job="truename", service="dns", instance="a", to="192.0.2.1:53"}'
        values: 0x42 1 1 0x16
      - series: 'truename_forward_overload_rejects_total{job="truename", service="dns", instance="a"}'
        values: 5x60
      - series: 'coredns_reload_failed_total{job="truename", service="dns", instance="a"}'
        values: 1x60
      - series: 'coredns_panics_total{job="truename", service="dns", instance="a"}'
        values: 1x60
      - series: 'coredns_nodecache_setup_errors_total{job="truename", service="dns", instance="a", errortype="iptables"}'
        values: 0x42 1x18
      - series: 'truename_node_fallback_servers{job="truename", service="dns", instance="a", family="ipv4"}'
        values: 2x60
      - series: 'truename_node_fallback_servers{job="truename", service="dns", instance="a", family="ipv6"}'
        values: 0x60
      - series: 'truename_relay_feeds_dropped_total{job="truename", service="dns", instance="a"}'
        values: 0x42 1x18
    promql_expr_test:
      - expr: count without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples: []
  - name: each lasting fault raises its alert
    interval: 1m
    input_series:
      - series: 'up{job="truename", service="dns", instance="a"}'
        values: 0x60
      - series: 'coredns_dns_responses_total{job="truename", service="dns", instance="a", rcode="NOERROR"}'
        values: 0+6000x60
      - series: 'coredns_dns_responses_total{job="truename", service="dns", instance="a", rcode="SERVFAIL"}'
        values: 0+600x60
      - series: 'coredns_dns_request_duration_seconds_bucket{job="truename", service="dns", instance="a", le="0.512"}'
        values: 0+900x60
      - series: 'coredns_dns_request_duration_seconds_bucket{job="truename", service="dns", instance="a", le="2.048"}'
        values: 0+1000x60
      - series: 'coredns_dns_request_duration_seconds_bucket{job="truename", service="dns", instance="a", le="+Inf"}'
        values: 0+1000x60
      - series: 'truename_cluster_data_age_seconds{job="truename", service="dns", instance="a", kind="services"}'
        values: 0+60x60
      - series: 'truename_cluster_synced{job="truename", service="dns", instance="a"}'
        values: 0x60
      - series: 'truename_cluster_confirmations_total{job="truename", service="dns", instance="a", outcome="unconfirmed"}'
        values: 0+600x60
      - series: 'truename_forward_loop_quarantined{job="truename", service="dns", instance="a", to="127.0.0.53:53"}'
        values: 1x60
      - series: 'truename_forward_upstream_down{job="truename", service="dns", instance="a", to="192.0.2.1:53"}'
        values: 1x60
      - series: 'truename_forward_overload_rejects_total{job="truename", service="dns", instance="a"}'
        values: 0+5x60
      - series: 'coredns_reload_failed_total{job="truename", service="dns", instance="a"}'
        values: 0x40 1x20
      - series: 'coredns_panics_total{job="truename", service="dns", instance="a"}'
        values: 0x40 1x20
      - series: 'coredns_nodecache_setup_errors_total{job="truename", service="dns", instance="a", errortype="iptables"}'
        values: 0+4x60
      - series: 'truename_node_fallback_servers{job="truename", service="dns", instance="a", family="ipv4"}'
        values: 0x60
      - series: 'truename_node_fallback_servers{job="truename", service="dns", instance="a", family="ipv6"}'
        values: 0x60
      - series: 'truename_corefile_last_good{job="truename", service="dns", instance="a"}'
        values: 1x60
      - series: 'truename_state_failures_total{job="truename", service="dns", instance="a"}'
        values: 0+2x60
      - series: 'truename_relay_feeds_dropped_total{job="truename", service="dns", instance="a"}'
        values: 0+1x60
    promql_expr_test:
      - expr: count without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - { value: 1, labels: '{alertname="TruenameDown", severity="critical"}' }
          - { value: 1, labels: '{alertname="TruenameFailures", severity="critical", service="dns"}' }
          - { value: 1, labels: '{alertname="TruenameSlow", severity="warning", service="dns"}' }
          - { value: 1, labels: '{alertname="TruenameClusterDataStale", severity="critical", service="dns"}' }
          - { value: 1, labels: '{alertname="TruenameNeverSynced", severity="critical", service="dns"}' }
          - {
              value: 1,
              labels: '{alertname="TruenameUnconfirmedDenials", severity="warning", service="dns"}',
            }
          - {
              value: 1,
              labels: '{alertname="TruenameForwardingLoop", severity="critical", to="127.0.0.53:53"}',
            }
          - { value: 1, labels: '{alertname="TruenameUpstreamDown", severity="warning", to="192.0.2.1:53"}' }
          - { value: 1, labels: '{alertname="TruenameOverloaded", severity="warning", service="dns"}' }
          - { value: 1, labels: '{alertname="TruenameReloadFailed", severity="warning", service="dns"}' }
          - { value: 1, labels: '{alertname="TruenameLastGoodCorefile", severity="critical", service="dns"}' }
          - { value: 1, labels: '{alertname="TruenameStateNotSaved", severity="warning", service="dns"}' }
          - { value: 1, labels: '{alertname="TruenamePanics", severity="warning", service="dns"}' }
          - {
              value: 1,
              labels: '{alertname="TruenameNodeSetupFailing", severity="warning", errortype="iptables"}',
            }
          - { value: 1, labels: '{alertname="TruenameNodeWithoutFallback", severity="warning"}' }
          - { value: 1, labels: '{alertname="TruenameRelayDropsNodes", severity="warning"}' }
  - name: a fault of one namespace or node names it
    interval: 1m
    input_series:
      - series: 'up{job="truename", service="dns", instance="a"}'
        values: 1x60
      - series: 'truename_workload_responses_total{job="truename", node="a", namespace="shop", rcode="SERVFAIL"}'
        values: 0+600x60
      - series: 'truename_workload_responses_total{job="truename", node="b", namespace="blog", rcode="NOERROR"}'
        values: 0+600x60
      - series: 'truename_workload_responses_total{job="truename", node="b", namespace="idle", rcode="SERVFAIL"}'
        values: 0+1x60
      - series: 'truename_workload_slow_responses_total{job="truename", node="b", namespace="blog"}'
        values: 0+100x60
      - series: 'truename_policy_denials_total{job="truename", service="dns", reason="unknown", action="refused"}'
        values: 0+60x60
    promql_expr_test:
      - expr: count without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {
              value: 1,
              labels: '{alertname="TruenameNamespaceFailures", severity="warning", namespace="shop"}',
            }
          - { value: 1, labels: '{alertname="TruenameNamespaceSlow", severity="warning", namespace="blog"}' }
          - { value: 1, labels: '{alertname="TruenameNodeFailures", severity="warning", node="a"}' }
          - {
              value: 1,
              labels: '{alertname="TruenamePolicyUnknownClients", severity="warning", service="dns"}',
            }
