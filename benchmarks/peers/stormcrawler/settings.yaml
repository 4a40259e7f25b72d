# On top of StormCrawler's defaults. benchmarks/README.md gives the reasons.
config:
  topology.workers: 1
  topology.max.spout.pending: 250
  topology.message.timeout.secs: 600
  topology.disable.loadaware.messaging: true
  topology.bolt.wait.progressive.level2.count: 0
  topology.bolt.wait.progressive.level3.sleep.millis: 10
  topology.spout.wait.progressive.level3.sleep.millis: 10

  spout.min.delay.queries: 50
  spout.max.delay.queries: 0
  urlfrontier.max.buckets: 1000
  urlfrontier.max.urls.per.bucket: 2000

  fetcher.server.delay: 0.0
  fetcher.threads.per.queue: 8
  fetcher.threads.number: 50
  http.agent.name: benchmark
  http.protocol.implementation: org.apache.stormcrawler.protocol.okhttp.HttpProtocol
  okhttp.protocol.connection.pool:
    max.idle.connections: 1000
    connection.keep.alive: 300
  protocols: http

  detect.mimetype: false
  detect.charset.fast: true
  jsoup.treat.non.html.as.error: false
  jsoup.ignore.meta.redirections: true
  http.robots.meta.skip: true
  track.anchors: false
  metadata.track.path: false
  metadata.track.depth: false
  urlfilters.config.file: urlfilters.json
  jsoup.filters.config.file: jsoupfilters.json

  status.updater.cache.spec: maximumSize=1000000
  fetchInterval.default: -1
  fetchInterval.fetch.error: -1
