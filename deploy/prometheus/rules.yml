# Recording and alerting rules for stream-cp. docs/runbook.md explains each alert.
# Test a change with: promtool test rules rules_test.yml
groups:
  - name: stream-cp-keys
    rules:
      # Replicas are summed here, so an alert follows a key when its partition moves.
      # Only labels with a bounded interval count: an unbounded one would cover, and hide misses.
      # While an upgrade rolls, a replica that does not tell them apart gives all its labels.
      - record: key:stream_cp_labels:increase10m
        expr: |
          sum by (namespace, job, key, model_version, group, horizon, overflow)
            (increase(stream_cp_bounded_labels_total[10m]) or increase(stream_cp_labels_total[10m]))
      - record: key:stream_cp_misses:increase10m
        expr: |
          key:stream_cp_labels:increase10m
          - sum by (namespace, job, key, model_version, group, horizon, overflow)
            (increase(stream_cp_bounded_covered_total[10m]) or increase(stream_cp_covered_total[10m]))
      - record: key:stream_cp_labels:increase6h
        expr: |
          sum by (namespace, job, key, model_version, group, horizon, overflow)
            (increase(stream_cp_bounded_labels_total[6h]) or increase(stream_cp_labels_total[6h]))
      - record: key:stream_cp_misses:increase6h
        expr: |
          key:stream_cp_labels:increase6h
          - sum by (namespace, job, key, model_version, group, horizon, overflow)
            (increase(stream_cp_bounded_covered_total[6h]) or increase(stream_cp_covered_total[6h]))
      - record: job:stream_cp_allowed_miss:ratio
        expr: 1 - min by (namespace, job) (stream_cp_coverage_target_ratio)
      - record: key:stream_cp_allowed_misses:increase10m
        expr: key:stream_cp_labels:increase10m * on (namespace, job) group_left () job:stream_cp_allowed_miss:ratio
      - record: key:stream_cp_allowed_misses:increase6h
        expr: key:stream_cp_labels:increase6h * on (namespace, job) group_left () job:stream_cp_allowed_miss:ratio
      - record: key:stream_cp_predictions:increase30m
        expr: sum by (namespace, job, key, model_version, group, horizon, overflow) (increase(stream_cp_predictions_total[30m]))
      - record: key:stream_cp_width:mean10m
        expr: |
          sum by (namespace, job, key, model_version, group, horizon) (increase(stream_cp_width_sum{overflow=""}[10m]))
          / (sum by (namespace, job, key, model_version, group, horizon) (increase(stream_cp_width_count{overflow=""}[10m])) >= 10)
      - record: key:stream_cp_label_delay_seconds:mean
        expr: |
          sum by (namespace, job, key, model_version, group, horizon, overflow) (stream_cp_label_delay_seconds_sum)
          / (sum by (namespace, job, key, model_version, group, horizon, overflow) (stream_cp_label_delay_seconds_count) > 0)
      - record: key:stream_cp_label_silence:seconds
        expr: time() - max by (namespace, job, key, model_version, group, horizon, overflow) (stream_cp_last_label_timestamp_seconds)
      # A time, not increase() of the counter: a series that is born at 1 has no increase, and a
      # key's first alarm would be lost. max_over_time carries it across a restart.
      - record: key:stream_cp_alarm_age:seconds
        expr: |
          time() - max by (namespace, job, key, model_version, group, horizon, overflow, kind, direction, field, improved,
            joined, scope, pool, segment, level, incident, summary, onset)
            (max_over_time(stream_cp_last_alarm_timestamp_seconds[30m]))

      # Both burn alerts need a miss rate that matters and more misses than chance explains.
      # By Bernstein's inequality, independent misses with mean m exceed m + sqrt(2mL) + 2L/3 with
      # probability under exp(-L). L is 14: less than one window in a million.
      - alert: StreamCpCoverageFastBurn
        expr: |
          key:stream_cp_misses:increase10m / key:stream_cp_labels:increase10m
          and key:stream_cp_misses:increase10m > 2 * key:stream_cp_allowed_misses:increase10m
          and key:stream_cp_misses:increase10m
            > key:stream_cp_allowed_misses:increase10m + sqrt(28 * key:stream_cp_allowed_misses:increase10m) + 28 / 3
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.key }} missed {{ $value | humanizePercentage }} of its labels in 10 minutes, over twice what is allowed"
          runbook_url: docs/runbook.md#streamcpcoveragefastburn

      - alert: StreamCpCoverageSlowBurn
        expr: |
          key:stream_cp_misses:increase6h / key:stream_cp_labels:increase6h
          and key:stream_cp_misses:increase6h > 1.25 * key:stream_cp_allowed_misses:increase6h
          and key:stream_cp_misses:increase6h
            > key:stream_cp_allowed_misses:increase6h + sqrt(28 * key:stream_cp_allowed_misses:increase6h) + 28 / 3
          # It is over once the last half hour has clearly kept the promise.
          unless (
            avg_over_time(key:stream_cp_misses:increase10m[20m]) < 1.1 * avg_over_time(key:stream_cp_allowed_misses:increase10m[20m])
            and avg_over_time(key:stream_cp_allowed_misses:increase10m[20m]) >= 100
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.key }} missed {{ $value | humanizePercentage }} of its labels in 6 hours, over a quarter more than is allowed"
          runbook_url: docs/runbook.md#streamcpcoverageslowburn

      # An alarm brings its own severity and facts. One that has joined a pool's incident pages nobody.
      - alert: StreamCpCoverageAlarm
        expr: key:stream_cp_alarm_age:seconds{kind="coverage", joined=""} < 1800
        labels:
          severity: '{{ or $labels.level "critical" }}'
        annotations:
          summary: "{{ if $labels.summary }}{{ if ne $labels.key \"*\" }}{{ $labels.key }}: {{ end }}{{ $labels.summary }}{{ with $labels.onset }} Since {{ . }}.{{ end }}{{ else }}{{ $labels.key }} covers materially less than it promises{{ end }}"
          runbook_url: docs/runbook.md#streamcpcoveragealarm

      - alert: StreamCpDrift
        expr: key:stream_cp_alarm_age:seconds{kind="drift", improved!="true", joined=""} < 1800
        labels:
          severity: '{{ or $labels.level "critical" }}'
        annotations:
          summary: "{{ if $labels.summary }}{{ if ne $labels.key \"*\" }}{{ $labels.key }}: {{ end }}{{ $labels.summary }}{{ with $labels.onset }} Since {{ . }}.{{ end }}{{ else }}The errors of {{ $labels.key }} have changed ({{ $labels.direction }}){{ end }}"
          runbook_url: docs/runbook.md#streamcpdrift

      - alert: StreamCpErrorsShrank
        expr: key:stream_cp_alarm_age:seconds{kind="drift", improved="true"} < 1800
        labels:
          severity: info
        annotations:
          summary: "{{ if $labels.summary }}{{ if ne $labels.key \"*\" }}{{ $labels.key }}: {{ end }}{{ $labels.summary }}{{ with $labels.onset }} Since {{ . }}.{{ end }}{{ else }}The errors of {{ $labels.key }} have become smaller{{ end }}"
          runbook_url: docs/runbook.md#streamcperrorsshrank

      - alert: StreamCpInputDrift
        expr: key:stream_cp_alarm_age:seconds{kind="input", joined=""} < 1800
        labels:
          severity: '{{ or $labels.level "warning" }}'
        annotations:
          summary: "{{ if $labels.summary }}{{ if ne $labels.key \"*\" }}{{ $labels.key }}: {{ end }}{{ $labels.summary }}{{ with $labels.onset }} Since {{ . }}.{{ end }}{{ else }}The {{ $labels.field }} of {{ $labels.key }} has moved ({{ $labels.direction }}){{ end }}"
          runbook_url: docs/runbook.md#streamcpinputdrift

      - alert: StreamCpLikelyHarm
        expr: key:stream_cp_alarm_age:seconds{kind="performance", joined=""} < 1800
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.field }} of {{ $labels.key }} has likely fallen"
          runbook_url: docs/runbook.md#streamcplikelyharm

      # Late labels are normal, so the silence is held against the key's usual delay. While that is
      # unknown, it is held against a day.
      - alert: StreamCpLabelsStopped
        expr: |
          (
            key:stream_cp_label_silence:seconds > clamp_min(3 * last_over_time(key:stream_cp_label_delay_seconds:mean[6h]), 1800)
            or (key:stream_cp_label_silence:seconds > 86400 unless last_over_time(key:stream_cp_label_delay_seconds:mean[6h]))
          )
          and key:stream_cp_predictions:increase30m >= 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.key }} has had predictions but no label for {{ $value | humanizeDuration }}"
          runbook_url: docs/runbook.md#streamcplabelsstopped

      - alert: StreamCpIntervalsUnbounded
        expr: |
          sum by (namespace, job, key, model_version, group, horizon, overflow) (increase(stream_cp_unbounded_total[30m]))
          / (key:stream_cp_predictions:increase30m >= 20) > 0.2
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the intervals of {{ $labels.key }} are unbounded"
          runbook_url: docs/runbook.md#streamcpintervalsunbounded

      # Held against the widest tenth of the day before, so a daily cycle does not fire it.
      - alert: StreamCpIntervalsBallooning
        expr: |
          key:stream_cp_width:mean10m
          / (quantile_over_time(0.9, key:stream_cp_width:mean10m[1d:10m] offset 1h) > 0) > 3
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.key }} issues intervals {{ $value | printf "%.1f" }} times as wide as usual'
          runbook_url: docs/runbook.md#streamcpintervalsballooning

  - name: stream-cp-service
    rules:
      - record: job:stream_cp_events:rate10m
        expr: sum by (namespace, job) (rate(stream_cp_predictions_total[10m]) + rate(stream_cp_labels_total[10m]))

      # A job counts as stream-cp if it is named so, or has exported its metrics in the last day.
      - alert: StreamCpDown
        expr: |
          group by (namespace, job) (last_over_time(stream_cp_ready[1d]) or up{job=~".*stream.cp.*"})
          unless max by (namespace, job) (stream_cp_ready) == 1
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "No replica of {{ $labels.job }} is ready"
          runbook_url: docs/runbook.md#streamcpdown

      - alert: StreamCpReplicaDown
        expr: |
          (up == 0 and on (namespace, job, instance) last_over_time(stream_cp_ready[1d])) or stream_cp_ready == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Replica {{ $labels.instance }} is down or not ready"
          runbook_url: docs/runbook.md#streamcpreplicadown

      # The windows span the gaps in which a restarting replica cannot be scraped.
      - alert: StreamCpStalled
        expr: |
          sum by (namespace, job) (
            max by (namespace, job, topic, partition) (last_over_time(stream_cp_group_waiting_messages[10m]))
            and max by (namespace, job, topic, partition) (max_over_time(stream_cp_group_offset[10m]))
              == min by (namespace, job, topic, partition) (min_over_time(stream_cp_group_offset[10m]))
          ) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanize }} messages wait for {{ $labels.job }} on partitions where nothing is committed"
          runbook_url: docs/runbook.md#streamcpstalled

      - alert: StreamCpKeysExpiring
        expr: |
          sum by (namespace, job) (increase(stream_cp_expired_keys_total[1h]))
          > 0.1 * max_over_time(sum by (namespace, job) (stream_cp_keys)[2h:1m])
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} forgot {{ $value | humanize }} keys in an hour, over a tenth of all"
          runbook_url: docs/runbook.md#streamcpkeysexpiring

      - alert: StreamCpKeysEvicted
        expr: sum by (namespace, job) (increase(stream_cp_evicted_keys_total[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} is at a limit, and dropped {{ $value | humanize }} keys in an hour"
          runbook_url: docs/runbook.md#streamcpkeysevicted

      - alert: StreamCpStateNotPruned
        expr: max by (namespace, job) (stream_cp_unpruned_state) == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} cannot delete its old state, so its state topic grows without limit"
          runbook_url: docs/runbook.md#streamcpstatenotpruned

      # More than two minutes of work, at the present pace.
      - alert: StreamCpLagging
        expr: |
          sum by (namespace, job) (stream_cp_consumer_lag_messages) > 1000
          unless sum by (namespace, job) (stream_cp_consumer_lag_messages) < 120 * job:stream_cp_events:rate10m
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} is {{ $value | humanize }} messages behind"
          runbook_url: docs/runbook.md#streamcplagging

      - alert: StreamCpRejectingEvents
        expr: |
          sum by (namespace, job, reason) (rate(stream_cp_rejected_total[10m])) > 0
          unless sum by (namespace, job, reason) (rate(stream_cp_rejected_total[10m]))
            < on (namespace, job) group_left () 0.01 * job:stream_cp_events:rate10m
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} rejects over 1% of its events ({{ $labels.reason }})"
          runbook_url: docs/runbook.md#streamcprejectingevents

      - alert: StreamCpLabelsUnmatched
        expr: |
          sum by (namespace, job) (rate(stream_cp_unmatched_labels_total[30m])) > 0
          unless sum by (namespace, job) (rate(stream_cp_unmatched_labels_total[30m]))
            < 0.1 * sum by (namespace, job) (rate(stream_cp_labels_total[30m]))
        for: 35m
        labels:
          severity: warning
        annotations:
          summary: "Many labels of {{ $labels.job }} find no prediction"
          runbook_url: docs/runbook.md#streamcplabelsunmatched

      - alert: StreamCpTopicsMispartitioned
        expr: max by (namespace, job) (stream_cp_mispartitioned) == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The labels of {{ $labels.job }} arrive on other partitions than their predictions"
          runbook_url: docs/runbook.md#streamcptopicsmispartitioned
