"""When each URL is requested, and what its response means. Nothing here does I/O.

Start with `scheduler`, which `bolts.FetcherBolt` drives. A host's delay is in `politeness`, and
`host_queues` picks the next host. A 429 or 503 is in `host_backoff`, and a suspected ban in `bans`.
`response_handling` and `outcomes` turn a response into the tuples to emit.
"""
