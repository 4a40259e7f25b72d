# The standard topology, with processors before the store and a search index kept up to date:
#   fluxcrawl crawl https://example.com/ --flux configs/examples/search.flux
#   fluxcrawl search crawl "example domain"
# It is a copy and no include, since an include cannot take away the stream from parser to store.
name: search

config:
  processor.chain: [links, blacklist, language, duplicates]

  # A fetch may take 60 s, after waiting up to 15 s for its host.
  topology.message.timeout.secs: 120
  topology.max.spout.pending: 4000

  # Take two URLs from each host, and more only from those that get through them quickly.
  urlfrontier.max.buckets: 500
  urlfrontier.max.urls.per.bucket: 2
  urlfrontier.max.urls.per.fast.bucket: 256

  fetcher.threads.number: 200
  fetcher.retry.delays: [1, 3, 6]

  # After a 429 or 503 without Retry-After: 1 s, 2 s, 4 s and so on.
  urlfrontier.backoff.base.secs: 1
  urlfrontier.backoff.decay.secs: 60

  metadata.track.path: false
  sitemap.discovery: true

spouts:
  - id: spout
    className: spouts.FrontierSpout

bolts:
  - id: partitioner
    className: bolts.PartitionerBolt
  - id: fetcher
    className: bolts.FetcherBolt
    parallelism: workers
  - id: warc
    className: bolts.WarcBolt
    parallelism: workers
  - id: sitemap
    className: bolts.SitemapBolt
    parallelism: workers
  - id: feed
    className: bolts.FeedBolt
    parallelism: workers
  - id: parser
    className: bolts.ParserBolt
    parallelism: workers
  - id: processor
    className: bolts.ProcessorBolt
    parallelism: workers
  - id: indexer
    className: bolts.IndexerBolt
  - id: store
    className: bolts.PageStoreBolt
    parallelism: workers
  - id: status
    className: bolts.StatusUpdaterBolt
  - id: regulator
    className: bolts.QueueRegulatorBolt
    parallelism: workers  # Beside each host's fetcher, since both are grouped by key.

streams:
  # Pages
  - {from: spout, to: partitioner, grouping: {type: LOCAL_OR_SHUFFLE}}
  - {from: partitioner, to: fetcher, grouping: {type: FIELDS, args: [key]}}
  - {from: fetcher, to: warc, grouping: {type: LOCAL_OR_SHUFFLE, streamId: archive}}
  - {from: fetcher, to: sitemap, grouping: {type: LOCAL_OR_SHUFFLE}}
  - {from: sitemap, to: feed, grouping: {type: LOCAL_OR_SHUFFLE}}
  - {from: feed, to: parser, grouping: {type: LOCAL_OR_SHUFFLE}}
  - {from: parser, to: processor, grouping: {type: LOCAL_OR_SHUFFLE}}
  - {from: processor, to: store, grouping: {type: LOCAL_OR_SHUFFLE}}
  - {from: processor, to: indexer, grouping: {type: GLOBAL}}

  # Links, and what became of each URL
  - {from: spout, to: status, grouping: {type: LOCAL_OR_SHUFFLE, streamId: status}}
  - {from: fetcher, to: status, grouping: {type: LOCAL_OR_SHUFFLE, streamId: status}}
  - {from: sitemap, to: status, grouping: {type: LOCAL_OR_SHUFFLE, streamId: status}}
  - {from: feed, to: status, grouping: {type: LOCAL_OR_SHUFFLE, streamId: status}}
  - {from: parser, to: status, grouping: {type: LOCAL_OR_SHUFFLE, streamId: status}}
  - {from: store, to: status, grouping: {type: LOCAL_OR_SHUFFLE, streamId: status}}
  - {from: status, to: store, grouping: {type: LOCAL_OR_SHUFFLE, streamId: outcome}}
  - {from: status, to: regulator, grouping: {type: FIELDS, streamId: queue, args: [key]}}
  - {from: status, to: processor, grouping: {type: LOCAL_OR_SHUFFLE, streamId: outcome}}
  - {from: status, to: indexer, grouping: {type: GLOBAL, streamId: deletion}}
