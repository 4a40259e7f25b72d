# For compose.yaml, where one name resolves to all the workers, however many there are.
global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: fluxcrawl-worker
    dns_sd_configs:
      - {names: [worker], type: A, port: 9470, refresh_interval: 10s}
    relabel_configs:
      - {target_label: topology, replacement: crawler}

  - job_name: fluxcrawl-frontier
    static_configs:
      - targets: ["frontier:9471"]
        labels: {topology: crawler}
