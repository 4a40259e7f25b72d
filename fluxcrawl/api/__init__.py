"""What `import fluxcrawl` offers. `reading` opens a crawl folder."""
