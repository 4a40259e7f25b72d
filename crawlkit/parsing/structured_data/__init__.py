"""What a page says about itself for machines, and its author, date and description.

Start with `document_fields`, which calls the reader of each format and fills in a `Document`.
"""
