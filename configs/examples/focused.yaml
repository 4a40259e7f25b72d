# A crawl that follows one subject:
#
#   fluxcrawl crawl https://example.org/ --conf configs/examples/focused.yaml
focus.keywords: [telescope, galaxy, black hole]
# focus.samples: [a-page-like-those-wanted.html]

# Give up on a branch at the second page in a row that is about something else.
focus.max.misses: 2
