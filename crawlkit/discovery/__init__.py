"""Finding URLs by other means than a page's links, and choosing the ones on a subject.

`listings` is the base of the `sitemaps` and `feeds` parsers, and `robots_sitemaps` finds sitemaps
through robots.txt. `focus` is focused crawling, with its scores in `subjects`.
"""
