"""The ways to fetch a URL, one for each scheme.

`base` is the interface, and `http`, `ftp` and `file` implement it. `middlewares` takes a request
through the user's middlewares to its protocol, by way of `browser` if pages are rendered.
"""
