# The standard topology, with long Crawl-delays kept by the frontier itself, so that they hold for
# every crawler that shares it. Start-up refuses any change that would make that unsafe.
name: paced

includes:
  - {resource: true, file: /crawler.flux, override: false}

config:
  urlfrontier.robots.crawl.delay.enabled: true
  fetcher.max.crawl.delay: 30
  fetcher.max.crawl.delay.force: true
  urlfrontier.max.urls.per.bucket: 1
  partition.url.mode: byHost
  metadata.persist: [robots.crawl.delay]
