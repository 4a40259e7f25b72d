# Product extraction to CSV. Change the URL and the selectors to suit the shop, then:
#
#   fluxcrawl inspect https://shop.example/catalogue/ --conf products.yaml
#   fluxcrawl crawl https://shop.example/catalogue/ --conf products.yaml --out shop
#   fluxcrawl export shop --records products --format csv -o products.csv
#
# The first command shows what the selectors find on one page. See docs/extraction.md.
config:
  extractors:
    products:
      filter: {prefix: /catalogue/}  # Which pages to read.
      each: .product                 # One record for each of these.
      fields:
        name: h2
        link: h2 a::attr(href)
        sku: ./@data-sku
        price: {css: .price, type: decimal}
        tags: {css: .tag, many: true}
