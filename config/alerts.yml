# Example alerts for Prometheus: list this file under `rule_files`, and scrape /metrics of every
# instance as the job "draftfence". Adjust the thresholds to your workload.
groups:
  - name: draftfence
    rules:
      - alert: DraftfenceDown
        expr: up{job="draftfence"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} is unreachable."

      - alert: DraftfenceFailing
        expr: >
          sum by (instance) (rate(draftfence_http_requests_total{status=~"5.."}[5m]))
          / sum by (instance) (rate(draftfence_http_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} is overloaded or has lost its database. Its log says which."

      # An epoch change at startup is counted before the first scrape, so `increase` would miss it.
      - alert: DraftfenceNewEpoch
        expr: >
          draftfence_epoch_changes_total > 0
          unless draftfence_epoch_changes_total == draftfence_epoch_changes_total offset 15m
        labels: {severity: ticket}
        annotations:
          summary: "A new epoch began ({{ $labels.reason }}). After a restore, check for API keys that had been revoked."

      - alert: DraftfenceOrderUndelivered
        expr: max(draftfence_oldest_undelivered_seconds) > 900
        labels: {severity: page}
        annotations:
          summary: "An approved order has not reached its webhook for {{ $value | humanizeDuration }}."

      - alert: DraftfenceSlowWrites
        expr: >
          histogram_quantile(0.99, sum by (instance, le) (rate(
            draftfence_http_request_duration_seconds_bucket{method="PUT"}[5m]))) > 0.5
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "p99 write latency is above 0.5 s on {{ $labels.instance }}."

      - alert: DraftfenceQueueLong
        expr: avg_over_time(draftfence_queue_depth[5m]) > 500
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "The write queue is backing up on {{ $labels.instance }}."

      - alert: DraftfenceLeasesExpiring
        expr: sum(increase(draftfence_takeovers_total{reason="expired"}[30m])) > 20
        labels: {severity: ticket}
        annotations:
          summary: "Agents keep losing drafts. They crash, or their leases are too short."

      - alert: DraftfenceBadTokens
        expr: sum(increase(draftfence_rejections_total{reason=~"invalid_token|generation_reused"}[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "An agent sends invalid tokens, or an external authority issued one generation twice."
