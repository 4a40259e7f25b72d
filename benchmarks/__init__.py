"""Benchmarks that run fluxcrawl beside its peers; see README.md in this folder."""
