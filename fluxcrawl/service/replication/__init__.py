"""What a service needs only on Kafka, where its state and its pages are in compacted topics.

Start at `cluster_node`. Workers write pages to a topic with `page_publisher`. On each coordinator,
`replicator` reads that topic into local job folders, through `page_replica`. `leadership` decides
which coordinator does the background work.
"""
