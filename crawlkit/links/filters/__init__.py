"""Conditions on links and pages, as users write them.

`conditions` is the filter language with its tests of URLs, and `content` adds the tests of pages.
"""
