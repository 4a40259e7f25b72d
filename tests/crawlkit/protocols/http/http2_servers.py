"""HTTP/2 servers: nginx, and one that sends whatever frames a test gives it."""

import contextlib
import os
import socket
import struct
import time

import hpack

from tests.crawlkit.protocols.http.servers import RawSite, listening, response

DATA, HEADERS, RST_STREAM, SETTINGS, PUSH_PROMISE, PING, GOAWAY = 0, 1, 3, 4, 5, 6, 7
END_STREAM, END_HEADERS = 1, 4
_NO_APPLICATION_PROTOCOL = b"\x15\x03\x03\x00\x02\x02\x78"


def frame(kind, payload=b"", flags=0, stream=1):
    return len(payload).to_bytes(3) + struct.pack("!BBI", kind, flags, stream) + payload


def head(*fields, status="200", flags=0):
    block = hpack.Encoder().encode([(":status", status), *fields], huffman=False)
    return frame(HEADERS, block, END_HEADERS | flags)


def reset(code):
    return frame(RST_STREAM, code.to_bytes(4))


def go_away(last_stream, code=0):
    return frame(GOAWAY, struct.pack("!II", last_stream, code), stream=0)


HELLO = head() + frame(DATA, b"hello", END_STREAM)


class FrameSite(RawSite):
    """Answers the first request of a connection with the frames for its path.

    `to_http1` is what a client without HTTP/2 gets. None refuses it in the handshake.
    """

    def __init__(self, answers, tls, to_http1=None):
        self._to_http1, self.versions, self.times = to_http1, [], []
        super().__init__(answers, tls=tls)

    def _serve(self, connection):
        with contextlib.suppress(OSError), connection:
            if self._to_http1 is None and b"\x02h2\x08" not in connection.recv(
                4096, socket.MSG_PEEK
            ):
                connection.recv(4096)
                connection.sendall(_NO_APPLICATION_PROTOCOL)
                return
            with self._tls.wrap_socket(connection, server_side=True) as secured:
                if secured.selected_alpn_protocol() == "h2":
                    self._answer(secured)
                elif secured.recv(4096):
                    self._note("http/1.1")
                    secured.sendall(self._to_http1)

    def _note(self, version):
        self.versions.append(version)
        self.times.append(time.monotonic())

    def _answer(self, connection):
        with connection.makefile("rb") as reader:
            reader.read(24)
            while start := reader.read(9):
                payload = reader.read(int.from_bytes(start[:3]))
                if start[3] == HEADERS:
                    self.requests.append(fields := dict(hpack.Decoder().decode(payload)))
                    self._note("h2")
                    connection.sendall(frame(SETTINGS, stream=0) + go_away(1))
                    answer = self.answers.get(fields[":path"].partition("?")[0], HELLO)
                    if callable(answer):
                        answer(connection)
                        connection.shutdown(socket.SHUT_WR)
                    else:
                        connection.sendall(answer)


def status_only(status):
    return response(b"").replace(b"200", b"%d" % status)


class Nginx:
    """Serves `folder / "site"` over TLS and as h2c, and passes `/echo` on to `upstream`."""

    def __init__(self, folder, certificate, upstream):
        self._folder = folder
        self.site = folder / "site"
        self.site.mkdir()
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            self.port, self.plain_port = a.getsockname()[1], b.getsockname()[1]
        (folder / "server.pem").write_bytes(certificate.pem + certificate.key_pem)
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        (folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; events {{}}
            {"user root root;" if os.geteuid() == 0 else ""}
            http {{
                {" ".join(f"{kind}_temp_path temp;" for kind in kinds)}
                types {{ text/html html; }}
                gzip on; keepalive_requests 5; client_max_body_size 0; access_log off;
                add_header X-Connection $connection always;
                server {{
                    listen 127.0.0.1:{self.port} ssl http2;
                    listen 127.0.0.1:{self.plain_port} http2;
                    ssl_certificate server.pem; ssl_certificate_key server.pem;
                    root site;
                    location /echo {{ proxy_pass {upstream}; }}
                }}
            }}""")

    def url(self, path="/"):
        return f"https://127.0.0.1:{self.port}{path}"

    def running(self):
        return listening(self.port, "nginx", "-p", self._folder, "-c", "nginx.conf", "-e", "errors")
