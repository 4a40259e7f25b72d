# For workers at fixed addresses: list the `metrics.address` of each.
# The alerts go by these job names, and tell crawls apart by the `topology` label.
global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: fluxcrawl-worker
    static_configs:
      - targets: ["127.0.0.1:9470"]
        labels: {topology: crawler}

  # Remove this job if the frontier is embedded, or is the Java server.
  - job_name: fluxcrawl-frontier
    static_configs:
      - targets: ["127.0.0.1:9471"]
        labels: {topology: crawler}
