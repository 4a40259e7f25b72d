"""The Kafka runtime: workers on any number of machines, joined by a consumer group.

Kafka provides only transport and membership. Replay stays with the spouts, so no offset is kept.

Start with `worker_main`. `membership` keeps the worker's place in the group, and its lease. At a
rebalance, `assignment` shares out the tasks again, and `rebalancing` goes on running those that
stay. `bolt_hosts` and `spout_hosts` hand over the others, as `state_exchange` tells them that the
other side is ready. Tuples travel by `routing`, `transport` and `clients`, and arrive by `reader`.
"""
