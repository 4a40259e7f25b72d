"""`fluxcrawl serve`: runs crawls as jobs behind a REST API and a web UI, in one shared topology.

A node has the role of coordinator, of worker, or both. Coordinators answer the `api` and manage
`jobs` and `crawl_requests`. Workers run the topology in `worker`. The two talk only through the
store in `state` and through the frontier. `nodes` has the heartbeats, and `replication` what a
cluster on Kafka needs besides. Start at `running`, which starts a node.
"""
