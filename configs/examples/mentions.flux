name: mentions

includes:
  - {file: /crawler.flux, resource: true}

config:
  mentions.word: crawler

bolts:
  - {id: mentions, className: mentions.Mentions, parallelism: workers}

streams:
  - {from: parser, to: mentions, grouping: {type: LOCAL_OR_SHUFFLE}}
