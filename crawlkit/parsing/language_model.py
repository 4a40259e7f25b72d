"""Loads py3langid's model.

Unpacking it takes half a second and 100 MB. So the unpacked tables are kept in the user's cache
folder, from which each later process maps them at once, and all share their memory.
"""

import contextlib
import functools
import os
import tempfile
from pathlib import Path
from typing import Any

from crawlkit import disk

_TABLES = "nb_ptc", "nb_pc", "nb_classes", "tk_nextmove", "tk_output", "tk_row"


@functools.cache
def identifier() -> Any:
    """A `LanguageIdentifier` that gives probabilities. It works without a cache folder too."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    with contextlib.suppress(OSError, ValueError, EOFError):
        return _mapped(_cache_folder())
    unpacked = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    with contextlib.suppress(OSError, ValueError, EOFError):
        _save(unpacked, _cache_folder())
        return _mapped(_cache_folder())
    return unpacked


def _cache_folder() -> Path:
    import py3langid

    try:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    except RuntimeError as error:  # The user has no home.
        raise OSError(error) from error
    return cache / "fluxcrawl" / f"py3langid-{py3langid.__version__}"


def _mapped(folder: Path) -> Any:
    import numpy as np
    from py3langid.langid import LanguageIdentifier

    weights, priors, codes, moves, outputs, rows = (
        np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in _TABLES
    )
    # The last three are read an item at a time, which is quicker through a memoryview.
    return LanguageIdentifier(
        weights, priors, codes.tolist(), moves.data, outputs.data, norm_probs=True, tk_row=rows.data
    )


def _save(unpacked: Any, folder: Path) -> None:
    """Each file is replaced whole, since other processes may be saving or reading it."""
    import numpy as np

    folder.mkdir(parents=True, exist_ok=True)
    for name in _TABLES:
        with tempfile.TemporaryDirectory(dir=folder) as temporary:
            draft = Path(temporary, f"{name}.npy")
            with draft.open("wb") as file:
                np.save(file, np.asarray(getattr(unpacked, name)))
                disk.sync_file(file)
            draft.replace(folder / draft.name)
