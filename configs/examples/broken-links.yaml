# Lists the links that lead nowhere, with the pages that they are on:
#
#   fluxcrawl crawl https://example.com/ --out check --conf configs/examples/broken-links.yaml
#   fluxcrawl export check --broken-links -o broken.csv

config:
  # Also try the links that leave the site, but go no further from there.
  crawl.scope.fringe: true
  # Visitors follow these too.
  robots.noFollow.strict: false
