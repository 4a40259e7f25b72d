# The standard topology, which also writes to MongoDB and to S3. Other stores are wired like the first.
name: stores

includes:
  - {file: /crawler.flux, resource: true}

config:
  mongodb.url: mongodb://localhost:27017
  s3.bucket: crawl
  # These three fit `scripts/service seaweedfs 8333 DIR`.
  s3.endpoint: http://localhost:8333
  s3.access.key: local-key
  s3.secret.key: local-secret

bolts:
  - {id: mongodb, className: bolts.MongoBolt, parallelism: workers}
  - {id: s3, className: bolts.S3Bolt, parallelism: workers}

streams:
  - {from: parser, to: mongodb, grouping: {type: LOCAL_OR_SHUFFLE}}
  - {from: status, to: mongodb, grouping: {type: LOCAL_OR_SHUFFLE, streamId: deletion}}
  - {from: fetcher, to: s3, grouping: {type: LOCAL_OR_SHUFFLE, streamId: archive}}
