# Prometheus alert rules. PgfanDown expects the scrape job to be named pgfan.
groups:
  - name: pgfan
    rules:
      - alert: PgfanDown
        expr: up{job="pgfan"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "pgfan at {{ $labels.instance }} does not answer"

      - alert: PgfanPoolTimeouts
        expr: increase(pgfan_pool_timeouts_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Clients of {{ $labels.instance }} got errors after waiting for a backend"
          description: Look for long transactions in SHOW CLIENTS, or raise pool.max_connections.

      - alert: PgfanBackendFailures
        expr: increase(pgfan_backend_failures_total[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its backends or cannot open them"
          description: pgfan's log names the cause.

      - alert: PgfanClientsWaiting
        expr: min_over_time(pgfan_clients_waiting[1m]) > 0
        for: 4m
        labels: {severity: warning}
        annotations:
          summary: "Clients of {{ $labels.instance }} have been queueing for five minutes"
          description: The pool is full or paused; see SHOW POOLS.

      - alert: PgfanPoolPinned
        expr: sum without (reason) (pgfan_pinned_clients) / (pgfan_max_connections > 0) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Pinned clients hold over half the pool of {{ $labels.instance }}"
          description: The pinned column of SHOW CLIENTS says who and why.

      - alert: PgfanLoginFailures
        expr: rate(pgfan_login_failures_total[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Logins to {{ $labels.instance }} keep failing"
          description: pgfan's log names the cause.

      - alert: PgfanReloadFailed
        expr: increase(pgfan_reload_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a new config and still runs the old one"
          description: It will not start again until the file is mended; see pgfan --check.
