"""What a crawl would make of one page, found out with the crawl's own components."""
