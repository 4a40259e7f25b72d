# For a cluster. Each worker tells the frontier servers its `metrics.address`, so only the servers
# are listed: name the `metrics.address` of each one, in both jobs.
global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: fluxcrawl-worker
    http_sd_configs:
      - {url: "http://127.0.0.1:9471/targets", refresh_interval: 10s}
    relabel_configs:
      - {target_label: topology, replacement: crawler}

  - job_name: fluxcrawl-frontier
    static_configs:
      - targets: ["127.0.0.1:9471"]
        labels: {topology: crawler}
