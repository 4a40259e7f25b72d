# For `promtool test rules`. In each case the topology `bad` must fire, and no other.
rule_files: [../../configs/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a crawl that stops, beside a slow one and a complete one
    interval: 1m
    input_series:
      - {series: 'fluxcrawl_frontier_urls{topology="bad",state="scheduled"}', values: 50x40}
      - {series: 'fluxcrawl_urls_finished_total{topology="bad"}', values: 0+60x10 600x30}
      - {series: 'fluxcrawl_frontier_urls{topology="slow",state="scheduled"}', values: 50x40}
      - {series: 'fluxcrawl_urls_finished_total{topology="slow"}', values: 0+1x40}
      - {series: 'fluxcrawl_frontier_urls{topology="done",state="scheduled"}', values: 0x40}
      - {series: 'fluxcrawl_frontier_urls{topology="done",state="completed"}', values: 600x40}
      - {series: 'fluxcrawl_urls_finished_total{topology="done"}', values: 600x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: CrawlStalled, exp_alerts: []}
      - eval_time: 30m
        alertname: CrawlStalled
        exp_alerts: &stalled
          - exp_labels: {severity: critical, topology: bad}
            exp_annotations: {summary: bad has URLs scheduled and finishes none.}

  - name: a crawl whose spout never started
    interval: 1m
    input_series:
      - {series: 'fluxcrawl_frontier_server_urls{topology="bad",state="scheduled"}', values: 5x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: CrawlStalled, exp_alerts: []}
      - {eval_time: 15m, alertname: CrawlStalled, exp_alerts: *stalled}

  - name: failing fetches, beside broken links, a few failures and the end of a crawl
    interval: 1m
    input_series:
      - {series: 'fluxcrawl_urls_finished_total{topology="bad",status="FETCHED"}', values: 0+60x20}
      - {series: 'fluxcrawl_urls_finished_total{topology="bad",status="FETCH_ERROR"}', values: 0+60x20}
      - {series: 'fluxcrawl_urls_finished_total{topology="links",status="ERROR"}', values: 0+60x20}
      - {series: 'fluxcrawl_urls_finished_total{topology="few",status="FETCHED"}', values: 0+90x20}
      - {series: 'fluxcrawl_urls_finished_total{topology="few",status="FETCH_ERROR"}', values: 0+10x20}
      - {series: 'fluxcrawl_urls_finished_total{topology="end",status="FETCH_ERROR"}', values: 0+1x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: FetchErrorRateHigh, exp_alerts: []}
      - eval_time: 15m
        alertname: FetchErrorRateHigh
        exp_alerts:
          - exp_labels: {severity: warning, topology: bad}
            exp_annotations: {summary: 50% of the fetches of bad fail.}

  - name: trees that time out
    interval: 1m
    input_series:
      - {series: 'fluxcrawl_trees_total{topology="bad",outcome="acked"}', values: 0+90x20}
      - {series: 'fluxcrawl_trees_total{topology="bad",outcome="timed_out"}', values: 0+30x20}
      - {series: 'fluxcrawl_trees_total{topology="few",outcome="acked"}', values: 0+99x20}
      - {series: 'fluxcrawl_trees_total{topology="few",outcome="failed"}', values: 0+1x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: TuplesFailing, exp_alerts: []}
      - eval_time: 15m
        alertname: TuplesFailing
        exp_alerts:
          - exp_labels: {severity: warning, topology: bad}
            exp_annotations: {summary: 25% of the tuple trees of bad fail or time out.}

  - name: one worker loses the frontier for a while, beside a short restart
    interval: 1m
    input_series:
      - {series: 'fluxcrawl_frontier_up{topology="bad",address="f:7071",instance="a"}', values: 1 0x4 1x4}
      - {series: 'fluxcrawl_frontier_up{topology="bad",address="f:7071",instance="b"}', values: 2x10}
      - {series: 'fluxcrawl_frontier_up{topology="brief",address="f:7071"}', values: 1x3 0 1x5}
    alert_rule_test:
      - eval_time: 4m
        alertname: FrontierDown
        exp_alerts:
          - exp_labels: {severity: critical, topology: bad, address: "f:7071"}
            exp_annotations: {summary: "Workers of bad cannot reach the frontier at f:7071."}
      - {eval_time: 8m, alertname: FrontierDown, exp_alerts: []}

  - name: lag that lasts, summed over workers, beside a burst
    interval: 1m
    input_series:
      - {series: 'fluxcrawl_kafka_lag_records{topology="bad",topic="t",instance="a"}', values: 15x10}
      - {series: 'fluxcrawl_kafka_lag_records{topology="bad",topic="t",instance="b"}', values: 15x10}
      - {series: 'fluxcrawl_kafka_lag_records{topology="burst",topic="u"}', values: 1x5 900x4}
    alert_rule_test:
      - {eval_time: 3m, alertname: KafkaLagHigh, exp_alerts: []}
      - eval_time: 8m
        alertname: KafkaLagHigh
        exp_alerts:
          - exp_labels: {severity: warning, topology: bad, topic: t}
            exp_annotations: {summary: 30 records wait in t.}

  - name: a new dead letter, beside old ones
    interval: 1m
    input_series:
      - {series: 'fluxcrawl_kafka_dead_letters_total{topology="bad"}', values: 0x5 1x30}
      - {series: 'fluxcrawl_kafka_dead_letters_total{topology="old"}', values: 7x35}
    alert_rule_test:
      - eval_time: 7m
        alertname: KafkaDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, topology: bad}
            exp_annotations: {summary: Workers of bad received records that they cannot decode.}
      - {eval_time: 30m, alertname: KafkaDeadLetters, exp_alerts: []}

  - name: a worker stops answering, beside one that restarts and another job
    interval: 1m
    input_series:
      - {series: 'up{job="fluxcrawl-worker",instance="bad"}', values: 1 0x10}
      - {series: 'up{job="fluxcrawl-worker",instance="brief"}', values: 1x4 0 1x5}
      - {series: 'up{job="other",instance="other"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: WorkerDown, exp_alerts: []}
      - eval_time: 5m
        alertname: WorkerDown
        exp_alerts:
          - exp_labels: {severity: warning, job: fluxcrawl-worker, instance: bad}
            exp_annotations: {summary: The worker at bad does not answer.}

  - name: the last worker drops out of service discovery
    interval: 1m
    input_series:
      - {series: 'up{job="fluxcrawl-worker",instance="a"}', values: 1x5 stale}
    alert_rule_test:
      - {eval_time: 5m, alertname: NoWorkers, exp_alerts: []}
      - eval_time: 10m
        alertname: NoWorkers
        exp_alerts:
          - exp_labels: {severity: critical, job: fluxcrawl-worker}
            exp_annotations: {summary: Prometheus knows of no worker.}

  - name: processes that keep dying, beside a single loss
    interval: 1m
    input_series:
      - {series: 'fluxcrawl_worker_restarts_total{instance="bad"}', values: 0+1x15}
      - {series: 'fluxcrawl_worker_restarts_total{instance="once"}', values: 0x5 1x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: WorkerRestarting, exp_alerts: []}
      - eval_time: 10m
        alertname: WorkerRestarting
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: Worker processes at bad keep being replaced.}

  - name: a server that dies and one that loses its store, beside a pause and a short one
    interval: 1m
    input_series:
      - {series: 'up{job="fluxcrawl-frontier",instance="dead"}', values: 1x5 0x10}
      - {series: 'up{job="fluxcrawl-frontier",instance="cut"}', values: 1x15}
      - {series: 'fluxcrawl_frontier_server_store_up{instance="cut"}', values: 1x5 0x10}
      - {series: 'fluxcrawl_frontier_server_store_up{instance="well"}', values: 1x15}
      - {series: 'fluxcrawl_frontier_server_paused{topology="bad",instance="a"}', values: 0x2 1x12}
      - {series: 'fluxcrawl_frontier_server_paused{topology="bad",instance="b"}', values: 0x2 1x12}
      - {series: 'fluxcrawl_frontier_server_paused{topology="short"}', values: 0x8 1x3 0x3}
    alert_rule_test:
      - {eval_time: 7m, alertname: FrontierServerDown, exp_alerts: []}
      - eval_time: 10m
        alertname: FrontierServerDown
        exp_alerts:
          - exp_labels: {severity: warning, job: fluxcrawl-frontier, instance: dead}
            exp_annotations: {summary: "The frontier server at dead is down, or has lost its store."}
          - exp_labels: {severity: warning, instance: cut}
            exp_annotations: {summary: "The frontier server at cut is down, or has lost its store."}
      - {eval_time: 5m, alertname: FrontierPaused, exp_alerts: []}
      - eval_time: 12m
        alertname: FrontierPaused
        exp_alerts:
          - exp_labels: {severity: warning, topology: bad}
            exp_annotations: {summary: The frontier of bad is paused.}

  - name: most queues blocked, beside a few on two servers and a block after the crawl
    interval: 1m
    input_series:
      - {series: 'fluxcrawl_frontier_server_blocked_queues{topology="bad",set_by="crawler"}', values: 4x20}
      - {series: 'fluxcrawl_frontier_server_blocked_queues{topology="bad",set_by="operator"}', values: 2x20}
      - {series: 'fluxcrawl_frontier_server_queues{topology="bad",state="active"}', values: 10x20}
      - {series: 'fluxcrawl_frontier_server_queues{topology="bad",state="all"}', values: 99x20}
      - {series: 'fluxcrawl_frontier_server_blocked_queues{topology="few",instance="a"}', values: 4x20}
      - {series: 'fluxcrawl_frontier_server_blocked_queues{topology="few",instance="b"}', values: 4x20}
      - {series: 'fluxcrawl_frontier_server_queues{topology="few",instance="a",state="active"}', values: 10x20}
      - {series: 'fluxcrawl_frontier_server_queues{topology="few",instance="b",state="active"}', values: 10x20}
      - {series: 'fluxcrawl_frontier_server_blocked_queues{topology="done"}', values: 1x20}
      - {series: 'fluxcrawl_frontier_server_queues{topology="done",state="active"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: QueuesBlocked, exp_alerts: []}
      - eval_time: 20m
        alertname: QueuesBlocked
        exp_alerts:
          - exp_labels: {severity: warning, topology: bad}
            exp_annotations: {summary: Most queues of bad are blocked.}

  - name: one broker of three goes, and then the others
    interval: 1m
    input_series:
      - {series: 'fluxcrawl_kafka_brokers{topology="bad",instance="w",state="up"}', values: 3x4 2x9 0x5}
      - {series: 'fluxcrawl_kafka_brokers{topology="bad",instance="w",state="down"}', values: 0x4 1x9 3x5}
      - {series: 'fluxcrawl_kafka_brokers{topology="restart",state="down"}', values: 0x8 1 0x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: KafkaBrokerDown, exp_alerts: []}
      - eval_time: 9m
        alertname: KafkaBrokerDown
        exp_alerts:
          - exp_labels: {severity: warning, topology: bad}
            exp_annotations: {summary: "Brokers of bad that are down: 1."}
      - {eval_time: 14m, alertname: KafkaUnreachable, exp_alerts: []}
      - eval_time: 18m
        alertname: KafkaUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, topology: bad, instance: w, state: up}
            exp_annotations: {summary: The worker at w reaches no broker.}

  - name: a disk that fills, beside a slow one, a roomy one and a full one that stays so
    interval: 1m
    input_series:
      - {series: 'fluxcrawl_disk_free_bytes{instance="fast",folder="crawl"}', values: 3000-10x60}
      - {series: 'fluxcrawl_disk_size_bytes{instance="fast",folder="crawl"}', values: 10000x60}
      - {series: 'fluxcrawl_disk_free_bytes{instance="slow",folder="crawl"}', values: 3000-1x60}
      - {series: 'fluxcrawl_disk_size_bytes{instance="slow",folder="crawl"}', values: 10000x60}
      - {series: 'fluxcrawl_disk_free_bytes{instance="roomy",folder="crawl"}', values: 9000-10x60}
      - {series: 'fluxcrawl_disk_size_bytes{instance="roomy",folder="crawl"}', values: 10000x60}
      - {series: 'fluxcrawl_disk_free_bytes{instance="full",folder="frontier"}', values: 200x60}
      - {series: 'fluxcrawl_disk_size_bytes{instance="full",folder="frontier"}', values: 10000x60}
    alert_rule_test:
      - {eval_time: 20m, alertname: DiskFilling, exp_alerts: []}
      - eval_time: 45m
        alertname: DiskFilling
        exp_alerts:
          - exp_labels: {severity: warning, instance: fast, folder: crawl}
            exp_annotations: {summary: The crawl disk at fast will be full within a day.}
      - {eval_time: 1m, alertname: DiskAlmostFull, exp_alerts: []}
      - eval_time: 45m
        alertname: DiskAlmostFull
        exp_alerts:
          - exp_labels: {severity: critical, instance: full, folder: frontier}
            exp_annotations: {summary: The frontier disk at full has 2% free.}
