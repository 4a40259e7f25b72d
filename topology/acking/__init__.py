"""Follows each tuple tree from its spout until it is acked or fails.

Start with `tuple_trees`, which has the XOR checksum that tells when a tree is complete. `acker`
exchanges acks with other workers, and `tickets` is what a bolt holds for each tuple.
"""
