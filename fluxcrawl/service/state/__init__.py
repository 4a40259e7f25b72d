"""What a service stores besides pages: jobs, keys, requests and heartbeats.

Start at `store`, the interface. `sqlite` implements it for one machine and `kafka` for a cluster,
and `backends` chooses between them. `folder` has the layout of a service's files.
"""
