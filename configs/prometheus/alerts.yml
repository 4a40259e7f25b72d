groups:
  - name: fluxcrawl
    rules:
      # `unless`, since a crawl that never finished a URL has no series to compare with 0.
      # The server's own count still speaks when no worker runs the spout.
      - alert: CrawlStalled
        expr: |
          (
            sum by (topology) (fluxcrawl_frontier_server_urls{state="scheduled"})
            or sum by (topology) (fluxcrawl_frontier_urls{state="scheduled"})
          ) > 0
          unless sum by (topology) (rate(fluxcrawl_urls_finished_total[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topology }} has URLs scheduled and finishes none."

      # ERROR is left out: a 404 or a refusal by robots.txt is an answer.
      # The floor keeps the last few dead hosts of a crawl from firing this.
      - alert: FetchErrorRateHigh
        expr: |
          sum by (topology) (rate(fluxcrawl_urls_finished_total{status="FETCH_ERROR"}[5m]))
            / sum by (topology) (rate(fluxcrawl_urls_finished_total[5m])) > 0.2
          and sum by (topology) (rate(fluxcrawl_urls_finished_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the fetches of {{ $labels.topology }} fail."

      - alert: TuplesFailing
        expr: |
          sum by (topology) (rate(fluxcrawl_trees_total{outcome!="acked"}[5m]))
            / sum by (topology) (rate(fluxcrawl_trees_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the tuple trees of {{ $labels.topology }} fail or time out."

      # As the workers see it, so that it covers the Java server and the network too.
      - alert: FrontierDown
        expr: min by (topology, address) (fluxcrawl_frontier_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Workers of {{ $labels.topology }} cannot reach the frontier at {{ $labels.address }}."

      # A record holds up to about 100 tuples, and the spout's limit bounds the backlog: so a
      # small lag that lasts is already most of what is in flight.
      - alert: KafkaLagHigh
        expr: sum by (topology, topic) (fluxcrawl_kafka_lag_records) > 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} records wait in {{ $labels.topic }}."

      - alert: KafkaDeadLetters
        expr: sum by (topology) (increase(fluxcrawl_kafka_dead_letters_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Workers of {{ $labels.topology }} received records that they cannot decode."

      - alert: WorkerDown
        expr: up{job="fluxcrawl-worker"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The worker at {{ $labels.instance }} does not answer."

      # With service discovery a dead worker is no target at all, and WorkerDown cannot see it.
      - alert: NoWorkers
        expr: absent(up{job="fluxcrawl-worker"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus knows of no worker.

      - alert: WorkerRestarting
        expr: increase(fluxcrawl_worker_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "Worker processes at {{ $labels.instance }} keep being replaced."

      # Clients with fallbacks go on without it, so FrontierDown stays silent.
      - alert: FrontierServerDown
        expr: up{job="fluxcrawl-frontier"} == 0 or fluxcrawl_frontier_server_store_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The frontier server at {{ $labels.instance }} is down, or has lost its store."

      - alert: FrontierPaused
        expr: max by (topology) (fluxcrawl_frontier_server_paused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The frontier of {{ $labels.topology }} is paused."

      # Servers on one store report the same queues, so each is judged by itself.
      - alert: QueuesBlocked
        expr: |
          max by (topology) (
            sum by (topology, instance) (fluxcrawl_frontier_server_blocked_queues)
              / sum by (topology, instance) (fluxcrawl_frontier_server_queues{state="active"} > 0)
          ) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most queues of {{ $labels.topology }} are blocked."

      - alert: KafkaBrokerDown
        expr: max by (topology) (fluxcrawl_kafka_brokers{state="down"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Brokers of {{ $labels.topology }} that are down: {{ $value }}."

      - alert: KafkaUnreachable
        expr: fluxcrawl_kafka_brokers{state="up"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The worker at {{ $labels.instance }} reaches no broker."

      - alert: DiskFilling
        expr: |
          predict_linear(fluxcrawl_disk_free_bytes[1h], 86400) < 0
          and fluxcrawl_disk_free_bytes / fluxcrawl_disk_size_bytes < 0.4
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.folder }} disk at {{ $labels.instance }} will be full within a day."

      - alert: DiskAlmostFull
        expr: fluxcrawl_disk_free_bytes / fluxcrawl_disk_size_bytes < 0.05
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.folder }} disk at {{ $labels.instance }} has {{ $value | humanizePercentage }} free."
