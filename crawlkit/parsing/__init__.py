"""Reads pages. An HTML page is decoded once and parsed once, and every feature reads that tree.

Start at `reader`, which chooses a parser and assembles the document. `html` leads a page through
`visible`, `anchors` and `text`, and `content` adds what the `content.*` settings ask for.
"""
