"""Reads flux files, StormCrawler's included, into checked topologies.

Start with `reading.read_flux`, which gathers a file, its includes and the command line's settings
into a `FluxDocument`.

- `loading/` parses the YAML, and builds the objects that a document describes.
- `validation/` finds every mistake before anything runs.
- `stormcrawler` maps StormCrawler's class names and settings to ours.
- `migration/` rewrites a StormCrawler project that does not run as it is.
- `bundle` packs a flux file and what it needs into one zip file.
"""

from flux.errors import FluxError
from flux.reading import read_flux
from flux.validation.validator import validate

__all__ = ["FluxError", "read_flux", "validate"]
