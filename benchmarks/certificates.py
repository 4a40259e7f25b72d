"""A throw-away authority, and certificates from it for loopback addresses."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

CA_FILE = "ca.pem"
HOSTS_EACH = 10  # One certificate for all hosts would be far larger than any on the web.


def write(folder: Path, addresses: Sequence[str]) -> None:
    """Writes CA_FILE, and `N.pem` with a key and a certificate for the Nth HOSTS_EACH addresses."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    ca_name, now = x509.Name.from_rfc4514_string("CN=Benchmark authority"), datetime.now(UTC)

    def issue(
        name: x509.Name, owner: ec.EllipticCurvePrivateKey, *uses: x509.ExtensionType
    ) -> bytes:
        builder = x509.CertificateBuilder(
            ca_name, name, owner.public_key(), x509.random_serial_number()
        )
        builder = builder.not_valid_before(now - timedelta(1)).not_valid_after(now + timedelta(7))
        for extension in (
            *uses,
            x509.SubjectKeyIdentifier.from_public_key(owner.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return builder.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM)

    signs_certificates = x509.KeyUsage(*[False] * 5, True, *[False] * 3)
    authority = issue(ca_name, ca_key, x509.BasicConstraints(True, None), signs_certificates)
    (folder / CA_FILE).write_bytes(authority)
    key_pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    for number, start in enumerate(range(0, len(addresses), HOSTS_EACH)):
        names = [
            x509.IPAddress(ip_address(address)) for address in addresses[start : start + HOSTS_EACH]
        ]
        subject = x509.Name.from_rfc4514_string(f"CN=Hosts {number}")
        certificate = issue(subject, key, x509.SubjectAlternativeName(names))
        (folder / f"{number}.pem").write_bytes(key_pem + certificate)
