"""The REST API under `/api/v1`.

Start at `app`, which lists the routes. Each resource has a module: `jobs`, `results`, `exports`,
`crawl_requests`, `nodes` and `keys`. A call passes `admission` first, and `problems` turns any
error into a response.
"""
