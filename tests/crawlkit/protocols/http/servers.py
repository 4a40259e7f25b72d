"""Servers on loopback: raw sockets, TLS with its own authority, DNS, and real proxies."""

import contextlib
import datetime
import shutil
import socket
import ssl
import struct
import subprocess
import threading
import time

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.conftest import unavailable

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


def response(body=b"hello", *headers, length=None):
    lines = [*headers, f"Content-Length: {len(body) if length is None else length}", "", ""]
    return OK + "\r\n".join(lines).encode("latin-1") + body


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def then_close(data):
    return lambda connection: connection.sendall(data)


def then_hang(data):
    def answer(connection):
        connection.sendall(data)
        connection.recv(1)

    return answer


def then_reset(data):
    def answer(connection):
        connection.sendall(data)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    return answer


def for_ever(first, piece, pause_s=0):
    def answer(connection):
        connection.sendall(first)
        while True:
            connection.sendall(piece)
            time.sleep(pause_s)

    return answer


class RawSite:
    """Answers a path with its bytes, or gives the socket to its function and then closes."""

    def __init__(self, answers, host="127.0.0.1", port=0, tls=None):
        self.answers = answers if isinstance(answers, dict) else {"/": answers}
        self.requests, self.peers, self.open = [], [], 0
        self.sent = []  # The method and body of each request.
        self.changed = threading.Condition()
        self._tls = tls
        self._listener = socket.create_server((host, port), backlog=256)
        self.host, self.port = self._listener.getsockname()
        threading.Thread(target=self._accept, daemon=True).start()

    def url(self, path="/", host=None):
        return f"http{'s' if self._tls else ''}://{host or self.host}:{self.port}{path}"

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, (peer, _) = self._listener.accept()
                self.peers.append(peer)
                self._count(1)
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _count(self, change):
        with self.changed:
            self.open += change
            self.changed.notify_all()

    def _serve(self, connection):
        with contextlib.suppress(OSError):
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            with connection, connection.makefile("rb") as lines:
                while line := lines.readline():
                    fields = iter(lambda: lines.readline().decode("latin-1").strip(), "")
                    headers = dict(field.split(": ", 1) for field in fields)
                    target = line.split()[1].decode()
                    body = lines.read(int(headers.get("Content-Length", 0)))
                    self.sent.append((line.split()[0].decode(), body))
                    self.requests.append({"target": target, **headers})
                    answer = self.answers.get(target.partition("?")[0], response())
                    if callable(answer):
                        answer(connection)
                        break
                    connection.sendall(answer)
        self._count(-1)


class StubDns:
    """`names` maps a name to (address, TTL), or to a response code. Others do not exist."""

    def __init__(self):
        self.names, self.asked = {}, []
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._socket.getsockname()[1]}"
        threading.Thread(target=self._serve, daemon=True).start()

    def point(self, *names, at="127.0.0.1", ttl=300):
        self.names |= dict.fromkeys(names, (at, ttl))

    def close(self):
        self._socket.sendto(b"", self._socket.getsockname())

    def _serve(self):
        with self._socket:
            while (received := self._socket.recvfrom(1500))[0]:
                self._socket.sendto(self._answer(received[0]), received[1])

    def _answer(self, query):
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode().lower())
            at += size + 1
        name, wants_ipv4, record = ".".join(labels), query[at + 2] == 1, b""
        known = self.names.get(name, 3)
        if wants_ipv4:
            self.asked.append(name)
            if isinstance(known, tuple):
                record = struct.pack("!HHHIH", 0xC00C, 1, 1, known[1], 4)
                record += socket.inet_aton(known[0])
        flags = 0x8180 | (known if isinstance(known, int) else 0)
        head = query[:2] + struct.pack("!5H", flags, 1, bool(record), 0, 0)
        return head + query[12 : at + 5] + record


class Authority:
    def __init__(self, folder):
        self._folder = folder
        self._key, self._server_key = (rsa.generate_private_key(65537, 2048) for _ in range(2))
        signs = x509.KeyUsage(*[False] * 5, True, True, False, False)
        self.file = folder / "ca.pem"
        self.file.write_bytes(
            self._sign("Test CA", self._key, 1, x509.BasicConstraints(True, None), signs)
        )

    def server(self, name, days=1):
        names = x509.SubjectAlternativeName([x509.DNSName(name)])
        key = self._server_key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        file = self._folder / "server.pem"
        file.write_bytes(self._sign(name, self._server_key, days, names) + key)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(file)
        return context

    def _sign(self, name, key, days, *extensions):
        now = datetime.datetime.now(datetime.UTC)
        builder = x509.CertificateBuilder(
            x509.Name.from_rfc4514_string("CN=Test CA"),
            x509.Name.from_rfc4514_string(f"CN={name}"),
            key.public_key(),
            x509.random_serial_number(),
            now - datetime.timedelta(9),
            now + datetime.timedelta(days),
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=True)
        for identifier in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            builder = builder.add_extension(identifier, critical=False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def installed(program):
    return (
        shutil.which(program)
        or shutil.which(program, path="/usr/sbin")
        or unavailable(f"{program} is not installed")
    )


@contextlib.contextmanager
def listening(port, program, *args):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([installed(program), *map(str, args)], **quiet) as process:
        try:
            while not _accepts(port):
                assert process.poll() is None, f"{program} did not start"
                time.sleep(0.02)
            yield
        finally:
            process.kill()


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
