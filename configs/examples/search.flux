# The standard topology, which also keeps a search index up to date:
#   fluxcrawl crawl https://example.com/ --flux configs/examples/search.flux
#   fluxcrawl search crawl "example domain"
name: search

includes:
  - {file: /crawler.flux, resource: true}

config:
  processor.chain: [links, blacklist]  # The indexer finds languages and duplicates itself.

bolts:
  - {id: processor, className: bolts.ProcessorBolt, parallelism: workers}
  - {id: indexer, className: bolts.SearchIndexBolt}

streams:
  - {from: parser, to: processor, grouping: {type: LOCAL_OR_SHUFFLE}}
  - {from: status, to: processor, grouping: {type: LOCAL_OR_SHUFFLE, streamId: outcome}}
  - {from: processor, to: indexer, grouping: {type: GLOBAL}}
  - {from: status, to: indexer, grouping: {type: GLOBAL, streamId: deletion}}
