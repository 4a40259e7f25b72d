"""The Kafka runtime: workers on any number of machines, joined by a consumer group.

Kafka provides only transport and membership. Replay stays with the spouts, so every record can be
acknowledged on receipt, and whatever an earlier generation of the group sent is simply dropped.

Start with `worker_main`. At a rebalance, `membership` revokes the worker's lease, `assignment`
shares out the tasks again, and a new `generation` opens and starts them.
"""
