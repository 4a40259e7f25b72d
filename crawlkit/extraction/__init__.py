"""Takes records and metadata from pages, by CSS, XPath and JMESPath selectors that users write.

Start at `stage`, which the parser calls for each page. An extractor in `extractors` has `fields`,
and each of those has one of the `selectors`. `costs` and `budget` bound their time and output.
"""
