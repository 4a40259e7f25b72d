# Watches a site for changes. Run both commands once a day, from cron for example:
#
#   fluxcrawl crawl https://example.com/ --out site --conf configs/examples/monitor.yaml
#   fluxcrawl export site --since 12h --columns change,url,title -o changes.csv

config:
  # In minutes. Under a day, so that every page is due when the next run starts.
  fetchInterval.default: 1200
  # Look once a week whether a page that has gone is back.
  fetchInterval.error: 9840
