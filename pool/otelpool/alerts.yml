# Prometheus alert rules for pools that report through otelpool or prompool.
groups:
  - name: tidemark
    rules:
      # A breaker that keeps failing its probes swings between open and
      # half-open, so both count.
      - alert: PoolBreakerOpen
        expr: sum without (tidemark_state) (tidemark_breaker_state{tidemark_state!="closed"}) > 0
        for: 1m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.db_client_connection_pool_name }}{{ with $labels.tidemark_route }}, route {{ . }}{{ end }}: the circuit breaker is turning callers away"

      # By default the breaker of the drop-in and of sqlpool is off, and a caller gets
      # the dial's error without a timeout. Then only this rule sees an outage.
      - alert: PoolDialsFailing
        expr: |
          rate(tidemark_dial_failures_total[2m]) > 0
            unless rate(db_client_connection_create_time_seconds_count[2m]) > rate(tidemark_dial_failures_total[2m])
        for: 3m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.db_client_connection_pool_name }}: it cannot open connections; the log says why"

      - alert: PoolAcquiresFailing
        expr: |
          rate(db_client_connection_timeouts_total[2m])
            + ignoring (tidemark_reason) rate(tidemark_request_shed_total{tidemark_reason="queue_full"}[2m])
            > 0.01 * rate(db_client_connection_wait_time_seconds_count[2m])
          or rate(db_client_connection_timeouts_total[2m]) > 0
            unless db_client_connection_wait_time_seconds_count
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.db_client_connection_pool_name }}: over 1% of callers time out or find the queue full"

      # Callers of low priority are meant to wait, so they are left out.
      - alert: PoolWaitsSlow
        expr: |
          histogram_quantile(0.99,
            rate(db_client_connection_wait_time_seconds_bucket[5m])
              - ignoring (tidemark_priority) rate(tidemark_priority_wait_time_seconds_bucket{tidemark_priority="low"}[5m])
            or rate(db_client_connection_wait_time_seconds_bucket[5m])
          ) > 0.1
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.db_client_connection_pool_name }}: 1% of callers wait over 100 ms for a connection"

      - alert: PoolNearCapacity
        expr: |
          avg_over_time(db_client_connection_count{db_client_connection_state="used"}[5m])
            / ignoring (db_client_connection_state) tidemark_connection_capacity > 0.8
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.db_client_connection_pool_name }}: over 80% of all that it may open is in use"

      - alert: PoolLeaking
        expr: increase(tidemark_connection_leaks_total[15m]) > 0
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.db_client_connection_pool_name }}: a connection was held past the leak threshold; the log says where"
