name: "library"

includes:
  - resource: true
    file: "/crawler-default.yaml"
    override: false
  - resource: false
    file: "crawler-conf.yaml"
    override: true

spouts:
  - {id: "spout", className: "org.apache.stormcrawler.urlfrontier.Spout", parallelism: 1}

bolts:
  - {id: "partitioner", className: "org.apache.stormcrawler.bolt.URLPartitionerBolt", parallelism: 1}
  - {id: "fetcher", className: "org.apache.stormcrawler.bolt.FetcherBolt", parallelism: 1}
  - {id: "sitemap", className: "org.apache.stormcrawler.bolt.SiteMapParserBolt", parallelism: 1}
  - {id: "feed", className: "org.apache.stormcrawler.bolt.FeedParserBolt", parallelism: 1}
  - {id: "parse", className: "org.apache.stormcrawler.bolt.JSoupParserBolt", parallelism: 1}
  - {id: "shunt", className: "org.apache.stormcrawler.tika.RedirectionBolt", parallelism: 1}
  - {id: "tika", className: "org.apache.stormcrawler.tika.ParserBolt", parallelism: 1}
  - {id: "index", className: "org.apache.stormcrawler.indexing.StdOutIndexer", parallelism: 1}
  - {id: "status", className: "org.apache.stormcrawler.urlfrontier.StatusUpdaterBolt", parallelism: 1}

streams:
  - {from: "spout", to: "partitioner", grouping: {type: SHUFFLE}}
  - {from: "partitioner", to: "fetcher", grouping: {type: FIELDS, args: ["key"]}}
  - {from: "fetcher", to: "sitemap", grouping: {type: LOCAL_OR_SHUFFLE}}
  - {from: "sitemap", to: "feed", grouping: {type: LOCAL_OR_SHUFFLE}}
  - {from: "feed", to: "parse", grouping: {type: LOCAL_OR_SHUFFLE}}
  - {from: "parse", to: "shunt", grouping: {type: LOCAL_OR_SHUFFLE}}
  - {from: "shunt", to: "tika", grouping: {type: LOCAL_OR_SHUFFLE, streamId: "tika"}}
  - {from: "shunt", to: "index", grouping: {type: LOCAL_OR_SHUFFLE}}
  - {from: "tika", to: "index", grouping: {type: LOCAL_OR_SHUFFLE}}
  - {from: "fetcher", to: "status", grouping: {type: FIELDS, args: ["url"], streamId: "status"}}
  - {from: "sitemap", to: "status", grouping: {type: FIELDS, args: ["url"], streamId: "status"}}
  - {from: "feed", to: "status", grouping: {type: FIELDS, args: ["url"], streamId: "status"}}
  - {from: "parse", to: "status", grouping: {type: FIELDS, args: ["url"], streamId: "status"}}
  - {from: "tika", to: "status", grouping: {type: FIELDS, args: ["url"], streamId: "status"}}
  - {from: "index", to: "status", grouping: {type: FIELDS, args: ["url"], streamId: "status"}}
