"""Addresses, the manifest, and TLS from its settings to a working connection."""

import datetime
import ipaddress

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from frontier_client import FrontierError
from frontier_client.grpc.remote import RemoteFrontier
from frontier_client.settings import ConnectionSettings
from frontier_server.grpc.server import ServerSettings
from topology.settings import SettingsError


@pytest.mark.parametrize(
    ("config", "addresses"),
    [
        ({}, ["localhost:7071"]),
        ({"host": "::1", "port": 9}, ["[::1]:9"]),
        ({"host": "ignored", "address": "one"}, ["one:7071"]),
        ({"address": ["b:2", "a", "[::1]:3", 4]}, ["[::1]:3", "a:7071", "b:2", "localhost:4"]),
    ],
)
def test_addresses_are_completed_and_sorted(config, addresses):
    settings = ConnectionSettings.read({f"urlfrontier.{k}": v for k, v in config.items()})
    assert settings.addresses == addresses
    assert RemoteFrontier.connect(settings, len(addresses) * 2 - 1).address == addresses[-1]


@pytest.mark.parametrize("address", ["a:1,b:2", "a:70000", "a:0", "http://a:1", "a:b"])
def test_a_bad_address_is_refused(address):
    with pytest.raises(SettingsError, match=r"urlfrontier\.address.*Write HOST:PORT"):
        ConnectionSettings.read({"urlfrontier.address": address})


@pytest.mark.parametrize("entry", [{"dealy": 1}, {"delay": -1}, {"limit": "many"}, 5])
def test_a_bad_manifest_names_the_queue(entry):
    with pytest.raises(SettingsError, match=r"frontier\.queues: a\.example: "):
        ServerSettings.read({"frontier.queues": {"a.example": entry}})


def self_signed(name, host, password=None):
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(host))])
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
        .add_extension(hosts, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    lock = (
        serialization.BestAvailableEncryption(password)
        if password
        else serialization.NoEncryption()
    )
    return {
        f"{name}.crt": certificate.public_bytes(pem),
        f"{name}.key": key.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock),
    }


@pytest.fixture
def certificates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = self_signed("server", "127.0.0.1") | self_signed("client", "127.0.0.2", b"sesame")
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)


def tls(config):
    given = {"enabled": True} | config
    return ConnectionSettings.read({f"urlfrontier.tls.{k}": v for k, v in given.items()}).tls


SERVER = {"frontier.tls.cert.chain": "server.crt", "frontier.tls.private.key": "server.key"}
TRUST = {"trust.cert.collection": "server.crt"}
IDENTITY = {
    "client.cert.chain": "client.crt",
    "client.private.key": "client.key",
    "client.private.key.password": "sesame",
}


async def reaches(address, config):
    async with RemoteFrontier(address, tls(config), fail_fast=True) as frontier:
        try:
            return await frontier.nodes() == [address]
        except FrontierError:
            return False


async def test_tls_needs_a_trusted_server(certificates, serve):
    address = await serve(SERVER)
    assert await reaches(address, TRUST)
    assert not await reaches(address, {"trust.cert.collection": "client.crt"})
    assert not await reaches(address, {"enabled": False})


async def test_tls_verifies_the_host_name(certificates, serve):
    for_another_host = {k.replace("client", "frontier.tls"): v for k, v in IDENTITY.items()}
    address = await serve(for_another_host)
    assert not await reaches(address, {"trust.cert.collection": "client.crt"})


async def test_mutual_tls_with_an_encrypted_key(certificates, serve):
    address = await serve(SERVER | {"frontier.tls.trust.cert.collection": "client.crt"})
    assert await reaches(address, TRUST | IDENTITY)
    assert not await reaches(address, TRUST)
    assert "sesame" not in repr(tls(IDENTITY))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"trust.cert.collection": "absent.pem"}, "cannot read absent.pem"),
        ({"trust.cert.collection": "server.key"}, "holds no PEM certificate"),
        ({"client.cert.chain": "client.crt"}, "Set both or neither"),
        (IDENTITY | {"client.private.key": "absent.key"}, "cannot read absent.key"),
        (IDENTITY | {"client.private.key.password": None}, "password does not open it"),
        (IDENTITY | {"client.private.key": "server.key"}, "does not belong to the certificate"),
    ],
)
def test_bad_tls_files_are_refused_at_start_up_unless_tls_is_off(certificates, config, message):
    with pytest.raises(SettingsError, match=message):
        tls(config)
    tls(config | {"enabled": False})
