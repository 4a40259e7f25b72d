"""Crawler traps: calendars, session ids and other parts of a site that never end.

Start with `guard`. `variations` finds what changes from a page's URL to its links, and `series`
compares the `content_summary` of such pages to see whether they show anything new.
"""
