"""Runs a user's functions on pages, for `crawl.parse`.

`stage.py` calls them, and is where to start. `functions.py` finds them by name, and `page.py` and
`selectors.py` are what they are given.
"""
