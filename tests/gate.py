"""Keeps a crawl from ending, so that a kill or a signal meets it in mid-run on any machine."""

import functools
import itertools
import math
import threading

from tests.web import page


class Gate:
    """Answers to the sites' pages wait until the test allows them. robots.txt is never held."""

    def __init__(self, *sites):
        self._requests = self._allowed = 0
        self._changed = threading.Condition()
        for site in sites:
            site.default = self._held(site.default)
            site.pages |= {path: self._held(reply) for path, reply in site.pages.items()}

    def allow(self, count):
        """Answer the requests that wait, and `count` more."""
        with self._changed:
            self._allowed = self._requests + count
            self._changed.notify_all()

    def advance(self, count, timeout=60):
        """Allow `count` more requests, and return when they have come. Later ones wait."""
        with self._changed:
            self.allow(count)
            came = self._changed.wait_for(lambda: self._requests >= self._allowed, timeout)
            assert came, "the requests never came"

    def open(self):
        self.allow(math.inf)

    def _held(self, reply):
        def answer(handler):
            if handler.path != "/robots.txt":
                self._wait_for_turn()
            return reply

        return answer

    def _wait_for_turn(self):
        with self._changed:
            self._requests += 1
            turn = self._requests
            self._changed.notify_all()
            self._changed.wait_for(lambda: turn <= self._allowed, 300)


class GrowingSite:
    """For a crawl that must keep running: each page leads to a new one until `stop` is called."""

    def __init__(self, site, width):
        self.site = site
        self._stopped = False
        self._numbers = itertools.count()
        self.site.pages["/"] = page(*(self._new_page() for _ in range(width)))

    def stop(self):
        self._stopped = True

    def _new_page(self):
        @functools.cache  # A page that is requested again has the same link.
        def reply():
            return page() if self._stopped else page(self._new_page())

        # Spelled in letters, as the trap guard would end a chain of numbers.
        path = "/" + "".join(chr(ord("a") + int(digit)) for digit in str(next(self._numbers)))
        self.site.pages[path] = lambda _handler: reply()
        return path
