"""Reads flux files, StormCrawler's included, into checked topologies."""

from flux.errors import FluxError
from flux.reading import read_flux
from flux.validation.validator import validate

__all__ = ["FluxError", "read_flux", "validate"]
