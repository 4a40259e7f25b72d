"""A site behind a login form, whose sessions a test can end."""

import contextlib
import gzip
import json
import secrets
from urllib.parse import parse_qs

from crawlstore import pages
from crawlstore.folder import CrawlFolder
from crawlstore.link_log import LinkLog
from tests.command import fluxcrawl
from tests.web import Reply, page, redirect

USER, PASSWORD = "zebra-4711", "tr0ub4dor&3"
FIELDS = {"user": USER, "word": PASSWORD}


class Members:
    """`/` lists the items. Each form has a token that works once, and only in its own session."""

    def __init__(self, web, items=6, *, form="/login", lands_at="/", refusal=None, ends_at=()):
        self.form, self.lands_at, self.items = form, lands_at, items
        self.refusal = refusal or (lambda _handler: redirect(form, 302))
        self.ends_at = set(ends_at)
        """Paths whose first request finds all sessions ended."""
        self.password = PASSWORD
        self.sessions, self.tokens, self.served, self.logins = set(), {}, [], []
        self.site = site = web.site({"/robots.txt": Reply(status=404), form: self._login})
        self.url = site.url
        self.private("/", lambda _: self.home())
        self.private("/logout", lambda _: self.sessions.clear() or redirect(form, 302))
        for number in range(items):
            self.private(f"/item/{number}", page("/logout", title=f"Item {number}"))

    def home(self):
        return page("/logout", *(f"/item/{n}" for n in range(self.items)), title="Members")

    def private(self, path, reply):
        def answer(handler):
            if path in self.ends_at:
                self.ends_at.discard(path)
                self.sessions.clear()
            if self.session_of(handler) not in self.sessions:
                return self.refusal(handler)
            self.served.append(path)
            return reply

        self.site.pages[path] = answer

    def session_of(self, handler):
        return (handler.headers.get("Cookie") or "").rpartition("sid=")[2]

    def token_for(self, session):
        self.tokens[token := secrets.token_hex(8)] = session
        return token

    def form_page(self, handler, note=""):
        session = self.session_of(handler) or secrets.token_hex(12)
        html = f"""<title>Welcome</title><form action=/find><input name=q></form>{note}
        <form method=post action={self.form}><input name=user><input type=password name=word>
        <input type=hidden name=csrf value={self.token_for(session)}><button>Enter</button>"""
        return Reply(html, headers={"Set-Cookie": f"sid={session}; Path=/"})

    def _login(self, handler):
        if handler.command == "GET":
            is_in = self.session_of(handler) in self.sessions
            return self.home() if is_in else self.form_page(handler)
        sent = {name: value for name, (value,) in parse_qs(handler.body.decode()).items()}
        if self.tokens.pop(sent.get("csrf"), None) != self.session_of(handler):
            return Reply("forged", 403)
        self.logins.append(is_right := (sent["user"], sent["word"]) == (USER, self.password))
        if not is_right:
            return self.form_page(handler, f"{sent['word']} is wrong")
        self.sessions.add(session := secrets.token_hex(12))
        reply = redirect(self.lands_at, 303) if self.lands_at else self.home()
        reply.headers["Set-Cookie"] = f"sid={session}; Path=/"
        return reply


def stored_text(out):
    """All that a crawl folder holds, unpacked."""
    texts = []
    for file in filter(lambda path: path.is_file(), out.rglob("*")):
        data = file.read_bytes()
        texts.append((gzip.decompress(data) if file.suffix == ".gz" else data).decode("latin-1"))
    folder = CrawlFolder(out)
    texts += [repr(v.content()) for v in pages.visits(folder.page_files(), None, content=True)]
    with contextlib.closing(LinkLog(folder.link_log)) as links:
        urls = {visit[:2] for visit in pages.visits(folder.page_files(), None, content=False)}
        texts += [repr(entry) for name in urls for entry in links.entries(name)]
    return "\n".join(texts)


def rows(out, *options):
    return [json.loads(line) for line in fluxcrawl("export", out, *options).stdout.splitlines()]
