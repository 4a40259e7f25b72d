"""The ways to fetch a URL, one for each scheme."""
