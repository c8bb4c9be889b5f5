# Prometheus alert rules for a scrape job named lineage-gateway. The chart puts in its own job.
# Every replica reports the buffer and the backlogs, and only the one that delivers reports the rest
# of delivery. So rules about those aggregate `instance` away, and outlast a change of that replica.
groups:
  - name: lineage-gateway
    rules:
      - alert: LineageGatewayDown
        expr: absent(up{job="lineage-gateway"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} is up
          description: Producers retry for seconds at most, so lineage is being lost.

      - alert: LineageGatewayReplicaDown
        expr: up{job="lineage-gateway"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.instance }} is down
          description: With SQLite, its backlog waits until it is back. With PostgreSQL, the other replicas carry on.

      # A takeover from a killed replica takes 1.5 times the longest target timeout.
      - alert: LineageGatewayNotDelivering
        expr: max by (namespace, job) (lineage_gateway_delivering{job="lineage-gateway"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} delivers
          description: The database is away, or buffer.await_migration waits for `lineage-gateway migrate`. Run `lineage-gateway status`.

      - alert: LineageGatewayBufferNotWritable
        expr: lineage_gateway_buffer_writable{job="lineage-gateway"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store events and refuses them"
          description: The buffer is full, its disk has failed or its database is away. Run `lineage-gateway status`.

      # A time and no counter, since damage is often repaired at start-up, before any scrape.
      - alert: LineageGatewayBufferDamaged
        expr: |
          lineage_gateway_buffer_lost_events{job="lineage-gateway"}
          and time() - (lineage_gateway_buffer_salvaged_timestamp_seconds{job="lineage-gateway"} > 0) < 3600
        labels: {severity: critical}
        annotations:
          summary: The buffer of {{ $labels.instance }} was damaged and has been rebuilt; {{ $value }} undelivered events are lost
          description: Check the disk. `lineage-gateway dead-letters list --reason damaged` names the events.

      # Names every target that holds at least half as much as the largest holder. With topk, two
      # targets that are down together would take turns, and neither would last for five minutes.
      - alert: LineageGatewayBufferFilling
        expr: |
          (
            max by (namespace, job) (
              (
                lineage_gateway_buffer_bytes{job="lineage-gateway"}
                - lineage_gateway_buffer_history_bytes{job="lineage-gateway"}
                - lineage_gateway_buffer_latest_bytes{job="lineage-gateway"}
              ) / lineage_gateway_buffer_max_bytes{job="lineage-gateway"}
            ) >= 0.7
          )
          + ignoring (target) group_right () 0 * (
            max by (namespace, job, target) (
              lineage_gateway_backlog_bytes{job="lineage-gateway"}
              + lineage_gateway_dead_letter_bytes{job="lineage-gateway"}
            )
            > ignoring (target) group_left () 0.5 * max by (namespace, job) (
              lineage_gateway_backlog_bytes{job="lineage-gateway"}
              + lineage_gateway_dead_letter_bytes{job="lineage-gateway"}
            )
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The buffer of {{ $labels.job }} is {{ $value | humanizePercentage }} full, with events for target {{ $labels.target }}
          description: When it is full, events are refused for every target. Fix this target, purge its dead letters or, if it was removed, run `lineage-gateway forget-target`.

      - alert: LineageGatewayEventsDropped
        expr: max by (namespace, job, target) (increase(lineage_gateway_events_dropped_total{job="lineage-gateway"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Events for target {{ $labels.target }} were dropped
          description: Its backlog passed max_backlog_bytes.

      - alert: LineageGatewayTargetBehind
        expr: |
          max by (namespace, job, target) (
            lineage_gateway_oldest_pending_seconds{job="lineage-gateway"}
            unless on (namespace, job, target) lineage_gateway_target_state{job="lineage-gateway", state="paused"} == 1
          ) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Target {{ $labels.target }} is {{ $value | humanizeDuration }} behind
          description: Nothing is lost yet. `lineage-gateway status` shows its last error.

      # No replica reports the state during a takeover, which must not start the four hours anew.
      - alert: LineageGatewayTargetLeftPaused
        expr: max by (namespace, job, target) (last_over_time(lineage_gateway_target_state{job="lineage-gateway", state="paused"}[5m])) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: Target {{ $labels.target }} has been paused for four hours
          description: Its backlog grows until `lineage-gateway resume`.

      # A replica that takes over may count a dead letter before its series is first scraped.
      - alert: LineageGatewayDeadLetters
        expr: |
          sum by (namespace, job, target, reason) (
            increase(lineage_gateway_events_dead_total{job="lineage-gateway"}[1h]) > 0
            or lineage_gateway_events_dead_total{job="lineage-gateway"}
            unless lineage_gateway_events_dead_total{job="lineage-gateway"} offset 1h
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Target {{ $labels.target }} has new dead letters ({{ $labels.reason }})
          description: See why with `lineage-gateway dead-letters list`, fix the cause, then replay them.

      - alert: LineageGatewayCatalogDiffers
        expr: max by (namespace, job, target) (sum without (kind) (lineage_gateway_verify_differences{job="lineage-gateway"})) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The last check of target {{ $labels.target }} found {{ $value }} differences
          description: "`lineage-gateway verify --target {{ $labels.target }}` lists them, and `--heal` mends them."

      # With verify_hours, a check that failed is tried again every hour.
      - alert: LineageGatewayCatalogUnreadable
        expr: max by (namespace, job, target) (lineage_gateway_verify_failed{job="lineage-gateway"}) == 1
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: The catalog of target {{ $labels.target }} cannot be checked
          description: "`lineage-gateway status` says why. The target's credentials may lack the right to read."

      - alert: LineageGatewayEventsRefused
        expr: sum by (namespace, job, reason) (increase(lineage_gateway_events_refused_total{job="lineage-gateway"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Events keep being refused ({{ $labels.reason }})
          description: Producers only log this. `lineage-gateway status` lists the last refusals.

      # The count falls as events expire and climbs back with the next runs, so only a new high counts.
      - alert: LineageGatewayUnresolvedRising
        expr: |
          max by (namespace, job, target) (lineage_gateway_unresolved_datasets{job="lineage-gateway"})
          > max by (namespace, job, target) (
            max_over_time(lineage_gateway_unresolved_datasets{job="lineage-gateway"}[1d] offset 2h)
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Target {{ $labels.target }} has {{ $value }} unresolved datasets, more than in the day before
          description: A new server or path has no Gravitino name. `lineage-gateway datasets --unresolved` lists them, and `--suggest` prints the entries to add.

      # A stream to the console stays on the list while it runs, so here too only a new high counts.
      - alert: LineageGatewayJobsWithoutOutputsRising
        expr: |
          max by (namespace, job, writes) (lineage_gateway_jobs_without_outputs{job="lineage-gateway"})
          > max by (namespace, job, writes) (
            max_over_time(lineage_gateway_jobs_without_outputs{job="lineage-gateway"}[1d] offset 2h)
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Spark jobs write to a {{ $labels.writes }} but name no output, more than in the day before"
          description: No catalog can show what they write. `lineage-gateway status` lists them, with the likely cure.

      # A replica knows only what it took since it started, so the week's samples of all replicas are
      # asked, gone ones too. The last line leaves out keys that are no longer in the config.
      - alert: LineageGatewayKeyQuiet
        expr: |
          time() - (
            max by (namespace, job, key) (
              max_over_time(lineage_gateway_last_event_timestamp_seconds{job="lineage-gateway"}[7d])
            ) > 0
          ) > 26 * 3600
          and on (namespace, job, key) lineage_gateway_last_event_timestamp_seconds{job="lineage-gateway"}
        labels: {severity: warning}
        annotations:
          summary: Key {{ $labels.key }} has sent no event for {{ $value | humanizeDuration }}
          description: Its jobs have stopped, cannot reach the gateway or are refused. `lineage-gateway status` lists the last refusals. Remove a key that is no longer used.

      - alert: LineageGatewayReceiverNotReading
        expr: max by (namespace, job, receiver) (lineage_gateway_receiver_state{job="lineage-gateway",state="ok"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Receiver {{ $labels.receiver }} is not reading its topic
          description: "`lineage-gateway status` says why. Records wait for as long as the topic retains them."

      - alert: LineageGatewayReceiverBehind
        expr: max by (namespace, job, receiver) (lineage_gateway_receiver_lag_records{job="lineage-gateway"}) > 1000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Receiver {{ $labels.receiver }} is {{ $value | humanize }} records behind
          description: Look at the buffer, and at the CPU of the replica that delivers, which alone reads the topic.

      - alert: LineageGatewayReceiverLostRecords
        expr: sum by (namespace, job, receiver) (increase(lineage_gateway_receiver_records_lost_total{job="lineage-gateway"}[15m]) > 0 or lineage_gateway_receiver_records_lost_total{job="lineage-gateway"} unless lineage_gateway_receiver_records_lost_total{job="lineage-gateway"} offset 15m) > 0
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted records that receiver {{ $labels.receiver }} had not read
          description: The gateway's log names their partition and offsets. Lengthen the topic's retention.

      - alert: LineageGatewaySlowToAcknowledge
        expr: histogram_quantile(0.99, rate(lineage_gateway_acknowledgement_seconds_bucket{job="lineage-gateway"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over a second to accept an event"
          description: Producers give up after five. Look at its CPU, and its disk or database.

      - alert: LineageGatewayReloadFailed
        expr: lineage_gateway_config_last_reload_successful{job="lineage-gateway"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new config"
          description: It runs on the old one, and would not survive a restart. `lineage-gateway check` names the mistake.

      - alert: LineageGatewayRestartRequired
        expr: lineage_gateway_config_restart_required{job="lineage-gateway"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a config change that needs a restart"
          description: "`lineage-gateway status` names the setting."

      - alert: LineageGatewayDiscoveryFailing
        expr: sum by (namespace, job, metalake) (increase(lineage_gateway_discovery_failures_total{job="lineage-gateway"}[30m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Filesets of metalake {{ $labels.metalake }} cannot be listed
          description: Paths are named from the last good list, which lacks newer filesets.
