"""robots.txt. `rules` fetches nothing itself, but parses, caches and applies the files.

`groups` picks the lines that address our user agent.
"""
