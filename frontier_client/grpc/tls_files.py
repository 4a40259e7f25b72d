"""Checks TLS files at start-up, because gRPC reports a bad one only as a failed connection."""

import ssl
from collections.abc import Iterator
from pathlib import Path

from topology.settings import Problem


def authority_problems(key: str, path: str | None) -> Iterator[Problem]:
    """Why `path`, if given, is not a file of certificates."""
    if not path:
        return
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except ssl.SSLError:
        yield Problem(f"{key}: {path} holds no PEM certificate.", key=key)
    except OSError as error:
        yield Problem(f"{key}: cannot read {path}: {error.strerror}.", key=key)


def identity_problems(
    prefix: str, chain: str | None, private_key: str | None, password: str | None
) -> Iterator[Problem]:
    """Why the `cert.chain` and `private.key` under `prefix`, if given, cannot be used."""
    chain_key, key = f"{prefix}.cert.chain", f"{prefix}.private.key"
    if not (chain and private_key):
        if chain or private_key:
            given, missing = (chain_key, key) if chain else (key, chain_key)
            yield Problem(f"{given} is set without {missing}. Set both or neither.", key=given)
        return
    bad_chain = list(authority_problems(chain_key, chain))
    yield from bad_chain
    try:
        encrypted = b"ENCRYPTED" in Path(private_key).read_bytes()
        if not bad_chain:
            # Given no password at all, OpenSSL would ask for one on the terminal.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_cert_chain(chain, private_key, password or "")
    except ssl.SSLError as error:
        if "MISMATCH" in (error.reason or ""):
            fault = f"does not belong to the certificate in {chain}"
        elif encrypted:
            fault = f"is encrypted, and {key}.password does not open it"
        else:
            fault = "holds no PEM private key for that certificate"
        yield Problem(f"{key}: {private_key} {fault}.", key=key)
    except OSError as error:
        yield Problem(f"{key}: cannot read {private_key}: {error.strerror}.", key=key)


def read_private_key(path: str, password: str | None) -> bytes:
    """The key as unencrypted PEM, the only form that gRPC takes."""
    key = Path(path).read_bytes()
    if b"ENCRYPTED" not in key:
        return key
    from cryptography.hazmat.primitives import serialization  # Slow to load, and rarely needed.

    return serialization.load_pem_private_key(key, (password or "").encode()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
