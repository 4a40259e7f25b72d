"""From the links on a page to the URLs that a crawl goes on to.

Start with `policy`, which judges each link by `canonical`, `scope`, `filters` and `traps`. `seen`
drops the links that the frontier already has, and `shortest_paths` picks a URL's depth.
"""
