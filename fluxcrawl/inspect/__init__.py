"""`fluxcrawl inspect`: shows what a crawl would make of one page, using the crawl's own components.

Start at `inspector`. It fills in a `report`, which `display` prints.
"""
