# Series are written as the service exports them, one sample a minute.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a healthy key fires nothing
    interval: 1m
    input_series:
      - {series: 'up{job="cp", instance="a"}', values: 1x180}
      - {series: 'stream_cp_ready{job="cp", instance="a"}', values: 1x180}
      - {series: 'stream_cp_mispartitioned{job="cp", instance="a"}', values: 0x180}
      - {series: 'stream_cp_coverage_target_ratio{job="cp", instance="a"}', values: 0.9x180}
      - {series: 'stream_cp_predictions_total{job="cp", instance="a", key="eu"}', values: 0+6000x180}
      - {series: 'stream_cp_labels_total{job="cp", instance="a", key="eu"}', values: 0+6000x180}
      - {series: 'stream_cp_covered_total{job="cp", instance="a", key="eu"}', values: 0+5340x180}
      - {series: 'stream_cp_unbounded_total{job="cp", instance="a", key="eu"}', values: 0 9x179}
      - {series: 'stream_cp_width_sum{job="cp", instance="a", key="eu"}', values: 0+12000x180}
      - {series: 'stream_cp_width_count{job="cp", instance="a", key="eu"}', values: 0+6000x180}
      - {series: 'stream_cp_label_delay_seconds_sum{job="cp", instance="a", key="eu"}', values: 0+6000x180}
      - {series: 'stream_cp_label_delay_seconds_count{job="cp", instance="a", key="eu"}', values: 0+6000x180}
      - {series: 'stream_cp_last_label_timestamp_seconds{job="cp", instance="a", key="eu"}', values: 0+60x180}
      - {series: 'stream_cp_consumer_lag_messages{job="cp", instance="a", topic="labels"}', values: 2000x180}
      - {series: 'stream_cp_rejected_total{job="cp", instance="a", reason="json"}', values: 0+5x180}
      - {series: 'stream_cp_unmatched_labels_total{job="cp", instance="a"}', values: 0+50x180}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[3h])', eval_time: 3h, exp_samples: []}

  - name: fast burn sums replicas, survives a restart and spares a small sample
    interval: 1m
    input_series:
      - {series: 'stream_cp_coverage_target_ratio{job="cp", instance="a"}', values: 0.9x20}
      - {series: 'stream_cp_labels_total{job="cp", instance="a", key="eu"}', values: 0+100x9 0+100x10}
      - {series: 'stream_cp_covered_total{job="cp", instance="a", key="eu"}', values: 0+50x9 0+50x10}
      - {series: 'stream_cp_labels_total{job="cp", instance="b", key="eu"}', values: 0+100x9 0+100x10}
      - {series: 'stream_cp_covered_total{job="cp", instance="b", key="eu"}', values: 0+90x9 0+90x10}
      - {series: 'stream_cp_labels_total{job="cp", instance="a", key="rare"}', values: 0+2x20}
      - {series: 'stream_cp_covered_total{job="cp", instance="a", key="rare"}', values: 0+1x20}
    alert_rule_test:
      - alertname: StreamCpCoverageFastBurn
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: cp, key: eu, severity: critical}
            exp_annotations:
              summary: eu missed 30% of its labels in 10 minutes, over twice what is allowed
              runbook_url: docs/runbook.md#streamcpcoveragefastburn

  - name: unbounded intervals hide no misses
    interval: 1m
    input_series:
      - {series: 'stream_cp_coverage_target_ratio{job="cp"}', values: 0.9x20}
      - {series: 'stream_cp_labels_total{job="cp", key="eu"}', values: 0+300x20}
      - {series: 'stream_cp_covered_total{job="cp", key="eu"}', values: 0+267x20}
      - {series: 'stream_cp_bounded_labels_total{job="cp", key="eu"}', values: 0+100x20}
      - {series: 'stream_cp_bounded_covered_total{job="cp", key="eu"}', values: 0+67x20}
    alert_rule_test:
      - alertname: StreamCpCoverageFastBurn
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: cp, key: eu, severity: critical}
            exp_annotations:
              summary: eu missed 33% of its labels in 10 minutes, over twice what is allowed
              runbook_url: docs/runbook.md#streamcpcoveragefastburn

  - name: slow burn finds a small lasting shortfall, and ends soon after it does
    interval: 1m
    input_series:
      - {series: 'stream_cp_coverage_target_ratio{job="cp"}', values: 0.9x240}
      - {series: 'stream_cp_labels_total{job="cp", key="eu"}', values: 0+200x240}
      - {series: 'stream_cp_covered_total{job="cp", key="eu"}', values: 0+170x180 30780+180x59}
      - {series: 'stream_cp_labels_total{job="cp", key="rare"}', values: 0+1x240}
      - {series: 'stream_cp_covered_total{job="cp", key="rare"}', values: 0+0.85x240}
    alert_rule_test:
      - {alertname: StreamCpCoverageFastBurn, eval_time: 3h}
      - alertname: StreamCpCoverageSlowBurn
        eval_time: 3h
        exp_alerts:
          - exp_labels: {job: cp, key: eu, severity: warning}
            exp_annotations:
              summary: eu missed 15% of its labels in 6 hours, over a quarter more than is allowed
              runbook_url: docs/runbook.md#streamcpcoverageslowburn
      - {alertname: StreamCpCoverageSlowBurn, eval_time: 220m}

  - name: a key's very first alarm fires at once, outlives a restart and ends after half an hour
    interval: 1m
    input_series:
      - series: 'stream_cp_last_alarm_timestamp_seconds{job="cp", key="new", kind="drift", direction="larger"}'
        values: _x5 290 290 stale
    alert_rule_test:
      - {alertname: StreamCpDrift, eval_time: 4m}
      - alertname: StreamCpDrift
        eval_time: 5m
        exp_alerts: &first-alarm
          - exp_labels: {job: cp, key: new, kind: drift, direction: larger, severity: critical}
            exp_annotations:
              summary: The errors of new have changed (larger)
              runbook_url: docs/runbook.md#streamcpdrift
      - {alertname: StreamCpDrift, eval_time: 30m, exp_alerts: *first-alarm}
      - {alertname: StreamCpDrift, eval_time: 35m}

  - name: each kind of alarm has its own alert, and good news pages nobody
    interval: 1m
    input_series:
      - series: 'stream_cp_last_alarm_timestamp_seconds{job="cp", key="a", kind="drift", direction="below", improved="true"}'
        values: 1x5
      - series: 'stream_cp_last_alarm_timestamp_seconds{job="cp", key="b", kind="input", direction="above", field="price"}'
        values: 1x5
      - series: 'stream_cp_last_alarm_timestamp_seconds{job="cp", key="c", kind="coverage", direction="below"}'
        values: 1x5
      - series: 'stream_cp_last_alarm_timestamp_seconds{job="cp", key="d", kind="performance", direction="below", field="auc"}'
        values: 1x5
      - series: 'stream_cp_last_alarm_timestamp_seconds{job="cp", key="d", kind="drift", level="info"}'
        values: 1x5
      - series: 'stream_cp_last_alarm_timestamp_seconds{job="cp", key="e", kind="drift", scope="pool", joined="true"}'
        values: 1x5
    promql_expr_test:
      - expr: count by (alertname, key, severity) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="StreamCpErrorsShrank", key="a", severity="info"}', value: 1}
          - {labels: '{alertname="StreamCpInputDrift", key="b", severity="warning"}', value: 1}
          - {labels: '{alertname="StreamCpLikelyHarm", key="d", severity="warning"}', value: 1}
          - {labels: '{alertname="StreamCpCoverageAlarm", key="c", severity="critical"}', value: 1}
          - {labels: '{alertname="StreamCpDrift", key="d", severity="info"}', value: 1}

  - name: silent labels are judged by the key's usual delay, and only while it predicts
    interval: 1m
    input_series:
      - {series: 'stream_cp_predictions_total{job="cp", key="prompt"}', values: 0+10x60}
      - {series: 'stream_cp_predictions_total{job="cp", key="nightly"}', values: 0+10x60}
      - {series: 'stream_cp_predictions_total{job="cp", key="new"}', values: 0+10x60}
      - {series: 'stream_cp_predictions_total{job="cp", key="never"}', values: 0+10x60}
      - {series: 'stream_cp_predictions_total{job="cp", key="retired"}', values: 10x60}
      - {series: 'stream_cp_last_label_timestamp_seconds{job="cp", key="prompt"}', values: 0x60}
      - {series: 'stream_cp_last_label_timestamp_seconds{job="cp", key="nightly"}', values: 0x60}
      - {series: 'stream_cp_last_label_timestamp_seconds{job="cp", key="new"}', values: 0x60}
      - {series: 'stream_cp_last_label_timestamp_seconds{job="cp", key="never"}', values: -86400x60}
      - {series: 'stream_cp_last_label_timestamp_seconds{job="cp", key="retired"}', values: -86400x60}
      - {series: 'stream_cp_label_delay_seconds_sum{job="cp", key="prompt"}', values: 5x60}
      - {series: 'stream_cp_label_delay_seconds_count{job="cp", key="prompt"}', values: 1x60}
      - {series: 'stream_cp_label_delay_seconds_sum{job="cp", key="nightly"}', values: 43200x60}
      - {series: 'stream_cp_label_delay_seconds_count{job="cp", key="nightly"}', values: 1x60}
      - {series: 'stream_cp_label_delay_seconds_sum{job="cp", key="new"}', values: 0x60}
      - {series: 'stream_cp_label_delay_seconds_count{job="cp", key="new"}', values: 0x60}
    promql_expr_test:
      - expr: count by (alertname, key) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="StreamCpLabelsStopped", key="prompt"}', value: 1}
          - {labels: '{alertname="StreamCpLabelsStopped", key="never"}', value: 1}

  - name: intervals that stay unbounded or balloon
    interval: 1m
    input_series:
      - {series: 'stream_cp_predictions_total{job="cp", key="blind"}', values: 0+10x150}
      - {series: 'stream_cp_unbounded_total{job="cp", key="blind"}', values: 0+10x150}
      - {series: 'stream_cp_width_count{job="cp", key="wide"}', values: 0+10x150}
      - {series: 'stream_cp_width_sum{job="cp", key="wide"}', values: 0+10x120 1250+50x29}
      - {series: 'stream_cp_width_count{job="cp", key="wider"}', values: 0+10x150}
      - {series: 'stream_cp_width_sum{job="cp", key="wider"}', values: 0+10x120 1220+20x29}
    promql_expr_test:
      - expr: count by (alertname, key) (ALERTS{alertstate="firing"})
        eval_time: 150m
        exp_samples:
          - {labels: '{alertname="StreamCpIntervalsUnbounded", key="blind"}', value: 1}
          - {labels: '{alertname="StreamCpIntervalsBallooning", key="wide"}', value: 1}

  - name: a service that is dead, gone from discovery, never started or short of a replica
    interval: 1m
    input_series:
      - {series: 'up{job="dead", instance="a"}', values: 1 1 0x20}
      - {series: 'stream_cp_ready{job="dead", instance="a"}', values: 1 1 stale}
      - {series: 'stream_cp_ready{job="gone", instance="a"}', values: 1 1 stale}
      - {series: 'up{job="stream-cp", instance="a"}', values: 0x20}
      - {series: 'stream_cp_ready{job="limping", instance="a"}', values: 1x20}
      - {series: 'stream_cp_ready{job="limping", instance="b"}', values: 0x20}
      - {series: 'up{job="other-software", instance="a"}', values: 0x20}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="StreamCpDown", job="dead"}', value: 1}
          - {labels: '{alertname="StreamCpDown", job="gone"}', value: 1}
          - {labels: '{alertname="StreamCpDown", job="stream-cp"}', value: 1}
          - {labels: '{alertname="StreamCpReplicaDown", job="dead"}', value: 1}
          - {labels: '{alertname="StreamCpReplicaDown", job="limping"}', value: 1}

  - name: bad input, also when not one event gets through
    interval: 1m
    input_series:
      - {series: 'stream_cp_predictions_total{job="busy", key="eu"}', values: 0+600x45}
      - {series: 'stream_cp_labels_total{job="busy", key="eu"}', values: 0+600x45}
      - {series: 'stream_cp_consumer_lag_messages{job="busy", topic="labels"}', values: 50000x45}
      - {series: 'stream_cp_rejected_total{job="busy", reason="json"}', values: 0+60x45}
      - {series: 'stream_cp_unmatched_labels_total{job="busy"}', values: 0+300x45}
      - {series: 'stream_cp_mispartitioned{job="busy"}', values: 1x45}
      - {series: 'stream_cp_consumer_lag_messages{job="stuck", topic="labels"}', values: 5000x45}
      - {series: 'stream_cp_rejected_total{job="stuck", reason="json"}', values: 0+1x45}
      - {series: 'stream_cp_unmatched_labels_total{job="stuck"}', values: 0+1x45}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="StreamCpLagging"}', value: 2}
          - {labels: '{alertname="StreamCpRejectingEvents"}', value: 2}
          - {labels: '{alertname="StreamCpLabelsUnmatched"}', value: 2}
          - {labels: '{alertname="StreamCpTopicsMispartitioned"}', value: 1}

  - name: input that waits through a restart loop, but not input that moves or an idle topic
    interval: 1m
    input_series:
      - {series: 'stream_cp_group_offset{job="looping", partition="0"}', values: 5 9 9 stale _x3 9 stale _x4 9 stale _x4 9}
      - {series: 'stream_cp_group_waiting_messages{job="looping", partition="0"}', values: 0 3 3 stale _x3 3 stale _x4 3 stale _x4 3}
      - {series: 'stream_cp_group_offset{job="busy", partition="0"}', values: 0+1x20}
      - {series: 'stream_cp_group_waiting_messages{job="busy", partition="0"}', values: 50x20}
      - {series: 'stream_cp_group_offset{job="idle", partition="0"}', values: 9x20}
      - {series: 'stream_cp_group_waiting_messages{job="idle", partition="0"}', values: 0x20}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="StreamCpStalled", job="looping"}', value: 1}

  - name: many keys expire at once, and old state stays
    interval: 1m
    input_series:
      - {series: 'stream_cp_keys{job="wiped"}', values: 1000x20 10x20}
      - {series: 'stream_cp_expired_keys_total{job="wiped"}', values: 0x20 990x20}
      - {series: 'stream_cp_keys{job="churning"}', values: 1000x40}
      - {series: 'stream_cp_expired_keys_total{job="churning"}', values: 0+1x40}
      - {series: 'stream_cp_evicted_keys_total{job="full"}', values: 0+5x40}
      - {series: 'stream_cp_evicted_keys_total{job="churning"}', values: 7x40}
      - {series: 'stream_cp_unpruned_state{job="churning"}', values: 1x40}
      - {series: 'stream_cp_unpruned_state{job="wiped"}', values: 0x40}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="StreamCpKeysExpiring", job="wiped"}', value: 1}
          - {labels: '{alertname="StreamCpKeysEvicted", job="full"}', value: 1}
          - {labels: '{alertname="StreamCpStateNotPruned", job="churning"}', value: 1}

  - name: a pod that gets a replica's old address in another namespace is no replica
    interval: 1m
    input_series:
      - {series: 'stream_cp_ready{job="pods", namespace="shop", instance="a"}', values: 1x5}
      - {series: 'up{job="pods", namespace="blog", instance="a"}', values: _x10 0x30}
    alert_rule_test:
      - {alertname: StreamCpReplicaDown, eval_time: 35m, exp_alerts: []}
