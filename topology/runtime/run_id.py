"""Names the running topology, alike in all its workers and in those that replace them."""

import hashlib

_named: bytes | None = None


def name_run(name: str) -> None:
    """For a runtime whose workers have more than one supervisor."""
    global _named  # noqa: PLW0603
    _named = name.encode()


def run_id() -> str:
    import multiprocessing

    # A supervisor draws this key at random, and its children inherit it.
    source = _named or bytes(multiprocessing.current_process().authkey)
    return hashlib.blake2b(source, digest_size=8).hexdigest()
