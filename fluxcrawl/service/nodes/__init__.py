"""The nodes of a service: which are alive, and how busy they are.

Start at `heartbeats`. Each heartbeat carries the figures of `rates`. From those, `listing` and
`bottleneck` make what the API shows.
"""
