"""Which page links to which.

`links.py` is the link database, `pagerank.py` computes ranks and `ranks.py` stores them.
`aliases.py` follows redirects and canonical links for the first two.
"""
