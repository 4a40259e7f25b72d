"""From the links on a page to the URLs that a crawl goes on to."""
