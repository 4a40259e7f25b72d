"""Tells a server's clients when what they know of it has become wrong."""

import secrets
import time

from frontier_server.store import FrontierStore


class ServerGeneration:
    """A number that changes when the store has lost writes or the system's clock has been set.

    Our client sends the number that it got on connecting. If that is out of date the call is
    refused, and the client reconnects.
    """

    def __init__(self, store: FrontierStore) -> None:
        self._store = store
        self._rollbacks = store.rollbacks
        self._number = secrets.randbits(62)
        self.skew_s = 0
        """Times on the wire are the system's. They are this far ahead of the store's."""

    def current(self) -> str:
        skew_s = time.time() - self._store.clock()
        if abs(skew_s - self.skew_s) > 1 or self._rollbacks != self._store.rollbacks:
            self.skew_s, self._rollbacks = round(skew_s), self._store.rollbacks
            self._number += 1
        return str(self._number)

    def require(self, known: str) -> None:
        if known != self.current():
            raise ConnectionAbortedError("its data was restored, or its clock was set")
