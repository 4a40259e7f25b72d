apiVersion: 1
datasources:
  - name: Prometheus
    uid: fluxcrawl-prometheus  # The dashboards name this.
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL
    isDefault: true
    jsonData:
      timeInterval: 10s  # The scrape interval, from which Grafana derives $__rate_interval.
