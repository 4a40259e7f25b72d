"""Chains of certificates with the faults of real ones, and servers with the TLS of old ones."""

import ctypes
import datetime
import io
import ipaddress
import ssl
import tempfile
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.conftest import unavailable


class Certificate:
    """An authority's, unless it is for a `host`. It lacks what Python 3.13's strict mode needs."""

    def __init__(self, name, issuer=None, *, host=None, issuer_url=None, days=1, key=None):
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        issuer, now = issuer or self, datetime.datetime.now(datetime.UTC)
        builder = x509.CertificateBuilder(
            issuer.name,
            self.name,
            self.key.public_key(),
            x509.random_serial_number(),
            now - datetime.timedelta(9),
            now + datetime.timedelta(days),
        )
        if host:
            is_address = host[0].isdigit()
            named = x509.IPAddress(ipaddress.ip_address(host)) if is_address else x509.DNSName(host)
            builder = builder.add_extension(x509.SubjectAlternativeName([named]), False)
        else:
            builder = builder.add_extension(x509.BasicConstraints(True, None), False)
        if issuer_url:
            method = x509.oid.AuthorityInformationAccessOID.CA_ISSUERS
            access = x509.AccessDescription(method, x509.UniformResourceIdentifier(issuer_url))
            builder = builder.add_extension(x509.AuthorityInformationAccess([access]), False)
        self.parsed = builder.sign(issuer.key, hashes.SHA256())
        self.der, self.pem = map(self.parsed.public_bytes, (Encoding.DER, Encoding.PEM))
        self.key_pem = self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())

    def issue(self, host="127.0.0.1", **options):
        return Certificate("Server", self, host=host, **options)

    def trusted(self, folder):
        """The setting that makes a crawl trust it."""
        (folder / "trusted.pem").write_bytes(self.pem)
        return {"http.tls.ca.file": str(folder / "trusted.pem")}

    def server(self, *chain, ciphers=None, alpn=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if ciphers:
            context.set_ciphers(ciphers)
            context.maximum_version = ssl.TLSVersion.TLSv1_2
        if alpn:
            context.set_alpn_protocols(alpn)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "server.pem")
            file.write_bytes(b"".join([self.pem, *(each.pem for each in chain), self.key_pem]))
            context.load_cert_chain(file)
        return context


class WithoutRfc5746:
    """Stands in for a server's `SSLContext`. OpenSSL cannot leave RFC 5746 out, and GnuTLS can."""

    def __init__(self, certificate, folder):
        try:
            self._library = library = ctypes.CDLL("libgnutls.so.30")
        except OSError:
            unavailable("GnuTLS is not installed")
        file = folder / "legacy.pem"
        file.write_bytes(certificate.pem + certificate.key_pem)
        self._keys = keys = ctypes.c_void_p()
        library.gnutls_certificate_allocate_credentials(ctypes.byref(keys))
        assert library.gnutls_certificate_set_x509_key_file(keys, bytes(file), bytes(file), 1) == 0

    def wrap_socket(self, connection, server_side):
        library, session = self._library, ctypes.c_void_p()
        priorities = b"NORMAL:-VERS-ALL:+VERS-TLS1.2:%DISABLE_SAFE_RENEGOTIATION"
        library.gnutls_init(ctypes.byref(session), 1)
        library.gnutls_priority_set_direct(session, priorities, None)
        library.gnutls_credentials_set(session, 1, self._keys)
        library.gnutls_transport_set_int2(session, connection.fileno(), connection.fileno())
        if library.gnutls_handshake(session) < 0:
            connection.close()
            raise ConnectionResetError
        return _GnuTlsSocket(library, session, connection)


class _GnuTlsSocket(io.RawIOBase):
    def __init__(self, library, session, connection):
        self._library, self._session, self._connection = library, session, connection

    def readable(self):
        return True

    def readinto(self, buffer):
        view = (ctypes.c_char * len(buffer)).from_buffer(buffer)
        return max(self._library.gnutls_record_recv(self._session, view, len(buffer)), 0)

    def makefile(self, _mode):
        return io.BufferedReader(self)

    def sendall(self, data):
        self._library.gnutls_record_send(self._session, data, len(data))

    def close(self):
        super().close()
        self._connection.close()
