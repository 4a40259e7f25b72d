"""An id for the running topology. All its workers have the same, and so do their replacements."""

import hashlib

_named: bytes | None = None


def name_run(name: str) -> None:
    """Derive the id from `name`. This is for a runtime whose workers have several supervisors."""
    global _named  # noqa: PLW0603
    _named = name.encode()


def run_id() -> str:
    import multiprocessing

    # A supervisor draws this key at random, and its children inherit it.
    source = _named or bytes(multiprocessing.current_process().authkey)
    return hashlib.blake2b(source, digest_size=8).hexdigest()
