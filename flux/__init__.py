"""Reads flux files, StormCrawler's included, into checked topologies."""

from flux.findings import FluxError
from flux.reading import read_flux
from flux.validation import validate

__all__ = ["FluxError", "read_flux", "validate"]
