# Reads the pages of an old crawl again, with today's extractors and without a request.
#
#   fluxcrawl run configs/examples/reextract.flux --until-idle \
#       -c warc.input=old -c crawl.dir=new --conf extractors.yaml
#   fluxcrawl export new --records
name: reextract

config:
  crawl.dir: reextracted

spouts:
  - {id: archive, className: spouts.WarcSpout}

bolts:
  - {id: sitemap, className: bolts.SitemapBolt, parallelism: workers}
  - {id: feed, className: bolts.FeedBolt, parallelism: workers}
  - {id: parser, className: bolts.ParserBolt, parallelism: workers}
  - {id: store, className: bolts.PageStoreBolt, parallelism: workers}
  - {id: status, className: bolts.DummyStatusBolt, parallelism: workers}

streams:
  - {from: archive, to: sitemap, grouping: {type: SHUFFLE}}
  - {from: sitemap, to: feed, grouping: {type: LOCAL_OR_SHUFFLE}}
  - {from: feed, to: parser, grouping: {type: LOCAL_OR_SHUFFLE}}
  - {from: parser, to: store, grouping: {type: LOCAL_OR_SHUFFLE}}

  - {from: archive, to: status, grouping: {type: LOCAL_OR_SHUFFLE, streamId: status}}
  - {from: sitemap, to: status, grouping: {type: LOCAL_OR_SHUFFLE, streamId: status}}
  - {from: feed, to: status, grouping: {type: LOCAL_OR_SHUFFLE, streamId: status}}
  - {from: parser, to: status, grouping: {type: LOCAL_OR_SHUFFLE, streamId: status}}
  - {from: store, to: status, grouping: {type: LOCAL_OR_SHUFFLE, streamId: status}}
  - {from: status, to: store, grouping: {type: LOCAL_OR_SHUFFLE, streamId: outcome}}
