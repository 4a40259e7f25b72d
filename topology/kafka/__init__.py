"""The Kafka runtime: workers anywhere, joined by a consumer group.

Kafka is only transport and membership. Replay stays with the spouts, so every record can be
acknowledged on receipt, and whatever an earlier generation of the group sent is simply dropped.
"""
