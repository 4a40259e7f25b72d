"""A shop behind a login form, and the manual's spider for it."""

import json
import re
import secrets
from urllib.parse import parse_qsl

from tests.command import ROOT
from tests.web import Reply, redirect


def spider_for(url, settings):
    """The first program of the manual's page, pointed at a test's shop."""
    program = re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/python.md").read_text())[1]
    program = program.replace("https://shop.example/login", url)
    return program.replace('{"fetcher.server.delay": 2}', repr(settings))


class Shop:
    """Half of its products are on the list, and a POST to /more gives the others."""

    def __init__(self, web, count):
        self.prices = {f"Tea {number}": number * 7 % 1000 for number in range(count)}
        self.sessions, self._tokens = set(), set()
        products = {
            f"/product/{number}": self._private(Reply(f"<h1>Tea</h1><b>{price}</b>"))
            for number, price in enumerate(self.prices.values())
        }
        self._rest = self._list(range(count // 2, count))
        self.site = web.site(
            {
                "/login": self._login,
                "/list": self._private(self._list(range(count // 2))),
                "/more": self._private(self._more),
                **products,
            }
        )

    @property
    def records(self):
        return sorted(self.prices.items())

    def _login(self, request):
        if request.command == "GET":
            self._tokens.add(token := secrets.token_hex())
            fields = f"<input type=hidden name=token value={token}><input name=who>"
            return Reply(f"<title>Log in</title><form method=post>{fields}</form>")
        sent = dict(parse_qsl(request.body.decode()))
        if sent.get("who") != "me" or sent.get("token") not in self._tokens:
            return Reply("refused", 403)
        self.sessions.add(cookie := f"session={secrets.token_hex()}")
        return Reply(status=303, headers={"Location": "/list", "Set-Cookie": cookie})

    def _more(self, request):
        is_right = request.command == "POST" and json.loads(request.body) == {"page": 2}
        return self._rest if is_right else Reply("no such page", 400)

    def _list(self, numbers):
        return Reply("".join(f'<a class=product href="/product/{n}">Tea {n}</a>' for n in numbers))

    def _private(self, reply):
        def answer(request):
            is_in = request.headers.get("Cookie") in self.sessions
            return reply if is_in else redirect("/login", 302)

        return answer
