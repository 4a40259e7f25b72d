"""Finds the service's secret key, and encrypts entries of the state store with it."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from crawlkit import disk
from crawlkit.user_files import UnreadableError, read_text
from crawlstore.database import StoreError, explained
from fluxcrawl.errors import UsageError
from fluxcrawl.service.state.folder import ServiceFolder
from topology.settings import Settings, setting

VARIABLE = "FLUXCRAWL_SECRET_KEY"
SHORTEST_KEY = 32
_HOW_TO_MAKE = "`openssl rand -hex 32` makes one"
_FORMAT = b"\x01"
_NONCE_BYTES = 12


class EncryptionSettings(Settings):
    key_file: str = setting(
        "service.encryption.key.file",
        "",
        f"A file with the key that encrypts jobs and secrets, unless `{VARIABLE}` is set. "
        "Unset, it is `secret.key` in the service's folder.",
    )


class SecretKey:
    """Encrypts with AES-256-GCM. A value is a format byte, a random nonce and the ciphertext."""

    def __init__(self, text: str, origin: str) -> None:
        """`origin` names the variable or the file that the key came from."""
        if len(text) < SHORTEST_KEY:
            raise UsageError(
                f"the secret key in {origin} needs {SHORTEST_KEY} characters or more. "
                f"{_HOW_TO_MAKE}."
            )
        self.origin = origin
        self._text = text.encode(errors="replace")
        self._aes = AESGCM(self.derive("state"))

    def derive(self, purpose: str) -> bytes:
        """A key for one purpose, which reveals nothing about the others."""
        return HKDF(SHA256(), 32, None, f"fluxcrawl {purpose}".encode()).derive(self._text)

    def encrypt(self, name: str, plain: bytes) -> bytes:
        """The value can be decrypted only under the same `name`."""
        nonce = os.urandom(_NONCE_BYTES)
        return _FORMAT + nonce + self._aes.encrypt(nonce, plain, name.encode())

    def decrypt(self, name: str, stored: bytes) -> bytes:
        nonce, rest = stored[1 : 1 + _NONCE_BYTES], stored[1 + _NONCE_BYTES :]
        try:
            return self._aes.decrypt(nonce, rest, name.encode())
        except (InvalidTag, ValueError):
            raise StoreError(f"the service's entry {name} is damaged.") from None


class KeySource:
    """Where a node looks for the key: in the environment, and then in a file."""

    def __init__(self, config: Mapping[str, Any], *, is_shared: bool) -> None:
        """A key that `is_shared` between nodes is never generated, since one folder may be lost."""
        chosen = EncryptionSettings.read(config).key_file
        self._folder = ServiceFolder.of(config)
        self._file = Path(chosen).expanduser() if chosen else self._folder.key_file
        self._is_shared = is_shared

    def key(self, *, is_in_use: bool) -> SecretKey:
        """Returns the key. One is made only if none `is_in_use` yet."""
        if text := os.environ.get(VARIABLE, "").strip():
            return SecretKey(text, VARIABLE)
        if not self._file.exists():
            if is_in_use:
                raise UsageError(
                    "this service's jobs and keys are encrypted, and its secret key is missing. "
                    f"Set {VARIABLE} to the key that it was first started with, or put that in "
                    f"{self._file}. Nothing was changed. If it is lost, `fluxcrawl export` still "
                    f"reads each folder in {self._folder.jobs}, and a new service needs another "
                    f"--dir{' and name' * self._is_shared}."
                )
            if self._is_shared:
                raise UsageError(
                    "a service on Kafka needs a secret key, to encrypt its jobs with. Give every "
                    f"node the same one, in {VARIABLE} or in {self._file}, and keep a copy. "
                    f"{_HOW_TO_MAKE}."
                )
            self._generate()
        try:
            return SecretKey(read_text(self._file).strip(), str(self._file))
        except UnreadableError as error:
            raise UsageError(f"the secret key in {self._file}: {error.cause}") from None

    def _generate(self) -> None:
        """The key must survive a power cut before anything is encrypted with it."""
        draft = self._file.with_name(f"{self._file.name}.new")
        with explained(self._file):
            draft.unlink(missing_ok=True)
            draft.touch(0o600, exist_ok=False)
            with draft.open("w") as file:
                print(secrets.token_hex(32), file=file)
                disk.sync_file(file)
            disk.replace(draft, self._file)
        disk.sync_directory(self._file.parent)
