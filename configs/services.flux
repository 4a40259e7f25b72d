# The standard topology as three services on Kafka, each scaled by starting more of it:
#
#   fluxcrawl run configs/services.flux --components spout,partitioner,status,regulator
#   fluxcrawl run configs/services.flux --components fetcher,warc
#   fluxcrawl run configs/services.flux --components sitemap,feed,parser,store
#
# Pages then cross the broker, from the downloaders to the parsers.
name: services

includes:
  - {resource: true, file: /crawler.flux, override: false}

config:
  topology.kafka.brokers: localhost:9092
  urlfrontier.address: localhost:7071
  # A page that waits for a parser waits in Kafka, so this also bounds that backlog.
  topology.max.spout.pending: 2000
