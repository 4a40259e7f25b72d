"""The cookies that sites have set, kept for the next run in a file that only its owner can read."""

import contextlib
import hashlib
import logging
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from crawlkit.protocols.http.cookies import Cookie, CookieStore
from crawlstore.database import StoreError, explained, open_for_writing

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_SCHEMA = """
CREATE TABLE cookies (
    site TEXT NOT NULL, name TEXT NOT NULL, value BLOB NOT NULL, domain TEXT NOT NULL,
    host_only INTEGER NOT NULL, path TEXT NOT NULL, secure INTEGER NOT NULL,
    expires_at REAL NOT NULL, is_credential INTEGER NOT NULL, http_only INTEGER NOT NULL,
    UNIQUE (site, name, domain, path)
);
-- A salted hash of the credentials that the cookies were received with.
CREATE TABLE login (salt BLOB NOT NULL, digest BLOB NOT NULL);
INSERT INTO login VALUES (randomblob(16), x'');
"""
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class _Cipher:
    """AES-GCM, with a key that is derived from the credentials."""

    _NONCE_BYTES = 12

    def __init__(self, login: str, salt: bytes) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # It is slow to load.

        derived = hashlib.pbkdf2_hmac("sha512", login.encode(errors="replace"), salt, 20_000)
        self._aes, self.digest = AESGCM(derived[:32]), derived[32:]

    def encrypt(self, value: str) -> bytes:
        nonce = os.urandom(self._NONCE_BYTES)
        return nonce + self._aes.encrypt(nonce, value.encode(), None)

    def decrypt(self, stored: bytes) -> str | None:
        """None for what a worker with other credentials has written."""
        from cryptography.exceptions import InvalidTag

        nonce, rest = stored[: self._NONCE_BYTES], stored[self._NONCE_BYTES :]
        try:
            return self._aes.decrypt(nonce, rest, None).decode()
        except (InvalidTag, TypeError, ValueError):
            return None


class CookieFile(CookieStore):
    """Has a row for each cookie, so that workers which share a site do not undo each other's.

    The file is made for the first cookie. `login` describes the crawl's credentials, if it has any.
    Values are encrypted with a key made from it, so that a copy of the folder gives no one a
    session. If it has changed, all cookies go, or an old session would replace the new one.
    """

    def __init__(self, path: Path, login: str) -> None:
        self._path, self._login = path, login
        self._sql: sqlite3.Connection | None = None
        self._cipher: _Cipher | None = None
        if path.exists():
            with self._repairing():
                self._open()

    def __bool__(self) -> bool:
        return self._sql is not None

    def load(self, site: str) -> list[Cookie]:
        with self._repairing():
            if self._sql:
                fields = ", ".join(Cookie._fields)
                query = f"SELECT {fields} FROM cookies WHERE site = ? ORDER BY rowid"
                return [
                    Cookie(name, value, *rest)
                    for name, stored, *rest in self._sql.execute(query, [site])
                    if (value := self._cipher.decrypt(stored) if self._cipher else stored)
                    is not None
                ]
        return []

    def update(self, site: str, changed: list[Cookie], removed: list[Cookie]) -> None:
        with self._repairing(), self._sql or self._open() as sql:
            sql.execute("BEGIN IMMEDIATE")
            sql.executemany(
                "DELETE FROM cookies WHERE (site, name, domain, path) = (?, ?, ?, ?)",
                [(site, *cookie.key) for cookie in removed],
            )
            sql.executemany(
                "REPLACE INTO cookies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [
                    (site, name, self._cipher.encrypt(value) if self._cipher else value, *rest)
                    for name, value, *rest in changed
                ],
            )

    def close(self) -> None:
        if self._sql:
            self._sql.close()
            self._sql = None

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # Closing a file drops this process's locks on it, so one that exists is not opened here.
        with contextlib.suppress(FileExistsError):
            self._path.touch(0o600, exist_ok=False)
        if self._path.stat().st_mode & 0o077:  # As after a copy.
            self._path.chmod(0o600)
        # SQLite gives its log the same permissions.
        self._sql = sql = open_for_writing(self._path, _SCHEMA, FORMAT_VERSION, sync=False)
        sql.execute("PRAGMA secure_delete = ON")
        salt = sql.execute("SELECT salt FROM login").fetchone()[0]
        self._cipher = _Cipher(self._login, salt) if self._login else None
        digest = self._cipher.digest if self._cipher else b""
        with sql:
            sql.execute("BEGIN IMMEDIATE")
            if sql.execute("UPDATE login SET digest = ? WHERE digest != ?", [digest] * 2).rowcount:
                sql.execute("DELETE FROM cookies")
            sql.execute("DELETE FROM cookies WHERE expires_at <= ?", [time.time()])
        return sql

    @contextlib.contextmanager
    def _repairing(self) -> Iterator[None]:
        """Start afresh if the file is damaged, since a crawl can do without its old cookies."""
        try:
            with explained(self._path):
                yield
        except StoreError as error:
            if getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF not in _DAMAGED:
                raise
            log.warning("%s is damaged, so the crawl goes on without its cookies.", self._path)
            self.close()
            with explained(self._path):
                for ending in ("", "-wal", "-shm"):
                    Path(f"{self._path}{ending}").unlink(missing_ok=True)
