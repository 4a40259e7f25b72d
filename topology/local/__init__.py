"""The local runtime: supervised worker processes on one machine."""
