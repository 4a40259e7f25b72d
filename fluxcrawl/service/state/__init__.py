"""What a service stores besides pages: jobs, keys, requests and heartbeats.

Start at `store`, the interface. `sqlite` implements it for one machine and `kafka` for a cluster,
and `backends` chooses between them. `encryption` has the key that entries are stored under, and
`folder` the layout of a service's files.
"""
