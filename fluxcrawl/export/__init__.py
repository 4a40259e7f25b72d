"""Exports of a crawl's pages, records, links and content.

`pages.py`, `records.py`, `links.py`, `changes.py` and `raw.py` each turn visits into a `Table`.
`formats.py` turns a table into bytes, and `output.py` writes those. Each step streams. `tree.py`
writes a folder of files instead.
"""
