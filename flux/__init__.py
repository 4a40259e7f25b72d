"""Reads flux files, StormCrawler's included, into checked topologies."""

from flux.building import build
from flux.classes import load_class
from flux.description import describe
from flux.document import FluxDocument
from flux.files import resource
from flux.findings import FluxError
from flux.reading import read_flux
from flux.validation import read_config, validate

__all__ = [
    "FluxDocument",
    "FluxError",
    "build",
    "describe",
    "load_class",
    "read_config",
    "read_flux",
    "resource",
    "validate",
]
