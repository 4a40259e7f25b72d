"""`fluxcrawl serve`: jobs over a REST API and a web UI, through one shared topology."""
