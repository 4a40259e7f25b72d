"""Where notifications arrive, all on loopback, and short ways to make and follow a request."""

import base64
import contextlib
import datetime
import email
import email.policy
import hashlib
import hmac
import ipaddress
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import httpx
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.command import free_port
from tests.service.serving import eventually

MAIL_LOGIN = "postbox", "the-mail-password"


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes
    time: float

    def json(self):
        return json.loads(self.body)

    def is_signed_with(self, secret):
        """As the Standard Webhooks specification tells a receiver to check."""
        key = base64.b64decode(secret.removeprefix("whsec_"))
        signed = b"%b.%b.%b" % (
            *(self.headers[name].encode() for name in ("webhook-id", "webhook-timestamp")),
            self.body,
        )
        wanted = base64.b64encode(hmac.new(key, signed, hashlib.sha256).digest()).decode()
        recent = abs(int(self.headers["webhook-timestamp"]) - self.time) < 300
        return recent and f"v1,{wanted}" in self.headers["webhook-signature"].split()


class Receiver(ThreadingHTTPServer):
    """Answers POSTs with `statuses` in turn, and then 204. A status of None never answers."""

    def __init__(self, *statuses, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        self.statuses, self.posts, self.closed = list(statuses), [], threading.Event()
        self.url = f"http://{host}:{self.server_port}/hook?token=the-hook-token"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status = self.server.statuses.pop(0) if self.server.statuses else 204
        self.server.posts.append(Post(self.path, dict(self.headers), body, time.time()))
        if status is None:
            self.server.closed.wait(60)
            return
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


class Mailbox(contextlib.AbstractContextManager):
    """An SMTP server that wants `security` and a login. `config` is what a service needs for it."""

    def __init__(self, folder, security="starttls"):
        self.messages = []
        certificate, tls = _self_signed(folder)
        options = {
            "starttls": {"tls_context": tls, "require_starttls": True, "auth_required": True},
            "tls": {"ssl_context": tls, "auth_require_tls": False},
            "none": {"auth_require_tls": False},
        }[security]
        port = free_port()
        self._server = Controller(
            self, "127.0.0.1", port, server_hostname="mail", authenticator=_log_in, **options
        )
        self._server.start()
        self.config = {
            "service.mail.host": "127.0.0.1",
            "service.mail.port": port,
            "service.mail.security": security,
            "service.mail.user": MAIL_LOGIN[0],
            "service.mail.password": MAIL_LOGIN[1],
            "service.mail.from": "crawler@example.com",
            "http.tls.ca.file": str(certificate),
        }

    def __exit__(self, *_):
        self._server.stop()

    def to(self, address):
        return [message for recipients, message in self.messages if recipients == [address]]

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.messages.append((envelope.rcpt_tos, message))
        return "250 OK"


def _log_in(_server, _session, _envelope, _mechanism, given):
    login = given.login.decode(), given.password.decode()
    return AuthResult(success=login == MAIL_LOGIN, handled=False)


def _self_signed(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=mail"), datetime.timedelta(1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (file := folder / "mail.pem").write_bytes(certificate.public_bytes(pem) + private)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(file)
    return file, tls


def ask(api, url, within_s=300, expect=201, **fields):
    body = {"url": url, "deadline": time.time() + within_s, **fields}
    return api.call("POST", "/crawl-requests", expect, json=body)


def once(api, request, condition):
    """The request as its own URL shows it, once that meets the condition."""

    def probe():
        shown = api.call("GET", f"/crawl-requests/{request['id']}")
        return condition(shown) and shown

    return eventually(probe)


def settled(api, request):
    return once(api, request, lambda state: state["state"] != "running")


def notified(api, request):
    return once(api, request, lambda state: state["notification"]["state"] != "waiting")


def get(url):
    """With no key."""
    return httpx.get(url, timeout=60, trust_env=False)


def pages_at(url):
    rows = map(json.loads, get(url).raise_for_status().content.splitlines())
    return {row["url"]: row for row in rows if row["status"] == "FETCHED"}
