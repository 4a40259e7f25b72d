# Turns a manual into Markdown files, without its navigation:
#
#   fluxcrawl crawl https://example.com/docs/ --out manual --conf configs/examples/markdown.yaml
#   fluxcrawl export manual --markdown markdown

config:
  content.markdown: true
  # Stay under the seed's directory.
  crawl.scope: prefix
