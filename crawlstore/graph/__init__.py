"""Which page links to which: the link database, and PageRank."""
