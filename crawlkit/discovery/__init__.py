"""Sitemaps, feeds, and steering a crawl towards a subject."""
