# Alerts for drainers that are scraped as the job "hookwell". Every drainer
# reports the same queues, so each rule takes the most over all of them.
groups:
  - name: hookwell
    rules:
      - alert: HookwellNoDrainer
        expr: absent(up{job="hookwell"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No drainer answers, so events wait in Redis.

      - alert: HookwellRedisDown
        expr: max(hookwell_redis_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No drainer reaches Redis, so senders probably get 503.

      - alert: HookwellPostgresDown
        expr: max(hookwell_postgres_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No drainer reaches Postgres, so events wait in Redis.

      - alert: HookwellRedisFilling
        expr: >
          max by (server) (hookwell_redis_used_bytes
                           / (hookwell_redis_max_bytes > 0)) > 0.8
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.server }} is over 80% full."

      - alert: HookwellSendersRefused
        expr: >
          max by (queue, result) (rate(hookwell_requests_total{result=~
            "redis_.*|.*_full|not_replicated|internal_error|too_large"}[5m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "nginx refuses {{ $labels.queue }}: {{ $labels.result }}."

      # Anyone may send a bad signature. A wrong secret refuses everyone.
      - alert: HookwellNothingVerifies
        expr: >
          max by (queue) (rate(hookwell_requests_total{
            result=~"bad_signature|stale_timestamp"}[15m])) > 0
          unless max by (queue) (
            rate(hookwell_requests_total{result="queued"}[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Every request for {{ $labels.queue }} gets 401."

      - alert: HookwellStoreBehind
        expr: max by (queue) (hookwell_lag_seconds) > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Storing {{ $labels.queue }} is over five minutes behind."

      - alert: HookwellStoreDown
        expr: max by (queue) (hookwell_store_down_seconds) > 120
        labels: {severity: critical}
        annotations:
          summary: "Postgres takes no event of {{ $labels.queue }}."

      - alert: HookwellDeliveryBehind
        expr: max by (queue, destination) (hookwell_due_lag_seconds) > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }}/{{ $labels.destination }} is behind."

      - alert: HookwellDestinationDown
        expr: >
          max by (queue, destination) (hookwell_destination_down_seconds) > 120
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.queue }}/{{ $labels.destination }} is down."

      - alert: HookwellDeadEvents
        expr: >
          max by (queue) (hookwell_dead_letters > 0
                          or hookwell_deliveries_dead > 0)
        labels: {severity: warning}
        annotations:
          summary: "Run hookwell dlq list {{ $labels.queue }}."

      - alert: HookwellLoss
        expr: >
          max by (queue) (hookwell_lost_total + hookwell_vanished_total) > 0
        labels: {severity: critical}
        annotations:
          summary: "Events of {{ $labels.queue }} may be lost."
