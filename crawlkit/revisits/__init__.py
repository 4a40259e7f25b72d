"""When a URL is fetched again: after an error, at a fixed interval, or as often as it changes.

Start with `scheduling`. `signatures` and `history` tell whether a page has changed.
"""
