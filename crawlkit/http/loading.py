"""Loads aiohttp without aiodns, which it would import for a resolver that we do not use."""

import importlib
import sys

if "aiodns" not in sys.modules:
    sys.modules["aiodns"] = None  # type: ignore[assignment]  # Importing it now fails.
    try:
        importlib.import_module("aiohttp")
    finally:
        del sys.modules["aiodns"]
