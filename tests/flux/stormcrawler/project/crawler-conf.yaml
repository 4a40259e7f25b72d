config:
  topology.workers: 1
  topology.message.timeout.secs: 300
  topology.max.spout.pending: 100
  topology.debug: false
  topology.worker.childopts: "-Xmx1g"
  topology.kryo.register:
    - org.apache.stormcrawler.Metadata

  http.agent.name: "librarian"
  http.agent.version: "1.0"
  http.protocol.implementation: "org.apache.stormcrawler.protocol.okhttp.HttpProtocol"
  https.protocol.implementation: "org.apache.stormcrawler.protocol.okhttp.HttpProtocol"
  http.content.limit: 65536
  fetcher.threads.number: 50
  fetcher.server.delay: 0.0

  urlfrontier.max.buckets: 50
  urlfrontier.max.urls.per.bucket: 10
  fetchInterval.default: 1440
  fetchInterval.fetch.error: 120
  fetchInterval.error: -1
  metadata.persist: [_redirTo, error.cause, error.source, isSitemap, isFeed]

  sitemap.discovery: true
  feed.sniffContent: true
  urlfilters.config.file: "urlfilters.json"
  parsefilters.config.file: "parsefilters.json"
  jsoup.filters.config.file: "jsoupfilters.json"

  jsoup.treat.non.html.as.error: false
  parser.mimetype.whitelist:
    - application/.*(pdf|word).*
    - text/plain.*
  textextractor.include.pattern:
    - DIV[id="story"]
    - ARTICLE
  textextractor.exclude.tags: [STYLE, SCRIPT]

  indexer.url.fieldname: "url"
  indexer.text.fieldname: "content"
  indexer.canonical.name: "canonical"
  indexer.md.mapping:
    - parse.title=title
    - parse.keywords=keywords
    - site
    - format
