apiVersion: 1
providers:
  - name: fluxcrawl
    folder: fluxcrawl
    type: file
    options:
      path: $FLUXCRAWL_DASHBOARDS
