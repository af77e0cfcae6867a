# For `promtool test rules`. Each rule has a pool that must fire and one that must not.
rule_files:
  - ../../alerts.yml
evaluation_interval: 30s
tests:
  - name: a breaker that swings between open and half-open fires, and a blip does not
    interval: 30s
    input_series:
      - series: tidemark_breaker_state{db_client_connection_pool_name="rpc", tidemark_route="visa", tidemark_state="open"}
        values: 1 0 1 0 1
      - series: tidemark_breaker_state{db_client_connection_pool_name="rpc", tidemark_route="visa", tidemark_state="half-open"}
        values: 0 1 0 1 0
      - series: tidemark_breaker_state{db_client_connection_pool_name="blip", tidemark_state="open"}
        values: 0 0 0 0 1
      - series: tidemark_breaker_state{db_client_connection_pool_name="blip", tidemark_state="closed"}
        values: 1 1 1 1 0
    alert_rule_test:
      - eval_time: 2m
        alertname: PoolBreakerOpen
        exp_alerts:
          - exp_labels: {severity: page, db_client_connection_pool_name: rpc, tidemark_route: visa}
            exp_annotations:
              summary: "rpc, route visa: the circuit breaker is turning callers away"

  - name: dials that keep failing fire, also when none has ever worked, and a restart or a rare failure does not
    interval: 30s
    input_series:
      - series: tidemark_dial_failures_total{db_client_connection_pool_name="down"}
        values: 0+300x12
      - series: db_client_connection_create_time_seconds_count{db_client_connection_pool_name="down"}
        values: 10x12
      - series: tidemark_dial_failures_total{db_client_connection_pool_name="never"}
        values: 0+1x12
      - series: tidemark_dial_failures_total{db_client_connection_pool_name="restart"}
        values: 0 0 0 100x9
      - series: db_client_connection_create_time_seconds_count{db_client_connection_pool_name="restart"}
        values: 10 10 10 20x9
      - series: tidemark_dial_failures_total{db_client_connection_pool_name="rare"}
        values: 0+1x12
      - series: db_client_connection_create_time_seconds_count{db_client_connection_pool_name="rare"}
        values: 0+20x12
    alert_rule_test:
      - eval_time: 4m30s
        alertname: PoolDialsFailing
        exp_alerts:
          - exp_labels: {severity: page, db_client_connection_pool_name: down}
            exp_annotations:
              summary: "down: it cannot open connections; the log says why"
          - exp_labels: {severity: page, db_client_connection_pool_name: never}
            exp_annotations:
              summary: "never: it cannot open connections; the log says why"

  - name: failing acquires fire, also when none has ever succeeded, and a rare timeout does not
    interval: 30s
    input_series:
      - series: db_client_connection_timeouts_total{db_client_connection_pool_name="full"}
        values: 0x20
      - series: tidemark_request_shed_total{db_client_connection_pool_name="full", tidemark_reason="queue_full"}
        values: 0+50x20
      - series: db_client_connection_wait_time_seconds_count{db_client_connection_pool_name="full"}
        values: 0+1000x20
      - series: db_client_connection_timeouts_total{db_client_connection_pool_name="down"}
        values: 0+50x20
      - series: tidemark_request_shed_total{db_client_connection_pool_name="down", tidemark_reason="queue_full"}
        values: 0x20
      - series: db_client_connection_timeouts_total{db_client_connection_pool_name="fine"}
        values: 0+1x20
      - series: tidemark_request_shed_total{db_client_connection_pool_name="fine", tidemark_reason="queue_full"}
        values: 0x20
      - series: db_client_connection_wait_time_seconds_count{db_client_connection_pool_name="fine"}
        values: 0+1000x20
    alert_rule_test:
      - eval_time: 8m
        alertname: PoolAcquiresFailing
        exp_alerts:
          - exp_labels: {severity: page, db_client_connection_pool_name: full}
            exp_annotations:
              summary: "full: over 1% of callers time out or find the queue full"
          - exp_labels: {severity: page, db_client_connection_pool_name: down}
            exp_annotations:
              summary: "down: over 1% of callers time out or find the queue full"

  - name: a slow tail fires, unless it is of low priority
    interval: 30s
    input_series:
      - series: db_client_connection_wait_time_seconds_bucket{db_client_connection_pool_name="batch", le="0.1"}
        values: 0+500x30
      - series: tidemark_priority_wait_time_seconds_bucket{db_client_connection_pool_name="batch", le="0.1", tidemark_priority="low"}
        values: 0+0x30
      - series: db_client_connection_wait_time_seconds_bucket{db_client_connection_pool_name="batch", le="0.5"}
        values: 0+1000x30
      - series: tidemark_priority_wait_time_seconds_bucket{db_client_connection_pool_name="batch", le="0.5", tidemark_priority="low"}
        values: 0+500x30
      - series: db_client_connection_wait_time_seconds_bucket{db_client_connection_pool_name="batch", le="+Inf"}
        values: 0+1000x30
      - series: tidemark_priority_wait_time_seconds_bucket{db_client_connection_pool_name="batch", le="+Inf", tidemark_priority="low"}
        values: 0+500x30
      - series: db_client_connection_wait_time_seconds_bucket{db_client_connection_pool_name="slow", le="0.1"}
        values: 0+900x30
      - series: db_client_connection_wait_time_seconds_bucket{db_client_connection_pool_name="slow", le="0.5"}
        values: 0+1000x30
      - series: db_client_connection_wait_time_seconds_bucket{db_client_connection_pool_name="slow", le="+Inf"}
        values: 0+1000x30
      - series: db_client_connection_wait_time_seconds_bucket{db_client_connection_pool_name="fine", le="0.1"}
        values: 0+995x30
      - series: db_client_connection_wait_time_seconds_bucket{db_client_connection_pool_name="fine", le="0.5"}
        values: 0+1000x30
      - series: db_client_connection_wait_time_seconds_bucket{db_client_connection_pool_name="fine", le="+Inf"}
        values: 0+1000x30
    alert_rule_test:
      - eval_time: 12m
        alertname: PoolWaitsSlow
        exp_alerts:
          - exp_labels: {severity: ticket, db_client_connection_pool_name: slow}
            exp_annotations:
              summary: "slow: 1% of callers wait over 100 ms for a connection"

  - name: a pool near its ceiling fires, and one with room to grow does not
    interval: 30s
    input_series:
      - series: db_client_connection_count{db_client_connection_pool_name="tight", db_client_connection_state="used"}
        values: 45x30
      - series: tidemark_connection_capacity{db_client_connection_pool_name="tight"}
        values: 50x30
      - series: db_client_connection_count{db_client_connection_pool_name="fine", db_client_connection_state="used"}
        values: 45x30
      - series: tidemark_connection_capacity{db_client_connection_pool_name="fine"}
        values: 100x30
    alert_rule_test:
      - eval_time: 12m
        alertname: PoolNearCapacity
        exp_alerts:
          - exp_labels: {severity: ticket, db_client_connection_pool_name: tight}
            exp_annotations:
              summary: "tight: over 80% of all that it may open is in use"

  - name: a new leak fires for a while, and an old one does not
    interval: 30s
    input_series:
      - series: tidemark_connection_leaks_total{db_client_connection_pool_name="leaky"}
        values: 0 0 1x50
      - series: tidemark_connection_leaks_total{db_client_connection_pool_name="fine"}
        values: 3x52
    alert_rule_test:
      - eval_time: 2m
        alertname: PoolLeaking
        exp_alerts:
          - exp_labels: {severity: ticket, db_client_connection_pool_name: leaky}
            exp_annotations:
              summary: "leaky: a connection was held past the leak threshold; the log says where"
      - eval_time: 20m
        alertname: PoolLeaking
