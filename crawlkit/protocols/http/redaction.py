"""Takes our credentials out of a response that repeats them, before anything reads or stores it."""

import hashlib
import re
import zlib
from collections.abc import Iterable
from html.entities import codepoint2name

from crawlkit.records import Page
from topology.lru import LruCache

LARGEST_GZIP_FILE = 64 * 1024 * 1024
MAX_SESSION_COOKIES = 64

# What comes before a query parameter in a URL, in HTML or XML, and in JSON.
_AMPERSAND = r"(?:&(?:amp;|#0*38;|#x0*26;)?|\\u0026)"
_END_OF_VALUE = r"""(?=[&#"'<>\s\\)\];]|\Z)"""
_ENCODED_EQUALS = r"%(?:25)*3[dD]"


class SecretRedactor:
    """Replaces secrets with placeholders in responses, and restores them in requests.

    `parameters` are those that we add to a query. `tokens` are secret wherever they appear.
    """

    def __init__(self, parameters: Iterable[tuple[str, str]], tokens: Iterable[str]) -> None:
        self._tokens = {_placeholder(token): token for token in sorted(tokens, key=len)[::-1]}
        spelled = {name: _spellings(token) for name, token in self._tokens.items()}
        self._bare = {name.encode(): _compile(pattern) for name, pattern in spelled.items()}
        pairs = [(_spellings(name), _spellings(value)) for name, value in parameters]
        pairs += [(r"[\w.-]{1,64}", pattern) for pattern in spelled.values()]
        field = f"(?:{'|'.join(f'{name}={value}' for name, value in pairs)}){_END_OF_VALUE}"
        fields = rf"(\?|{_AMPERSAND}){field}(?:{_AMPERSAND}{field})*({_AMPERSAND})?"
        self._fields = _compile(fields) if pairs else None
        self._nested = [
            _compile(rf"(%(?:25)*(?:3[fF]|26){name}{_ENCODED_EQUALS}){value}(?![\w.~-])")
            for name, value in pairs
        ]

    def scrub_header(self, value: str) -> str:
        return self._scrub(value.encode("latin-1")).decode("latin-1")

    def scrub_body(self, content: bytes) -> bytes:
        """A binary file stays as it is, since a change would break it."""
        if self._fields is None:
            return content
        if content.startswith(b"\x1f\x8b"):
            return self._scrub_gzip(content)
        return content if _is_binary(content) else self._scrub(content)

    def scrub_robots(self, content: bytes) -> bytes:
        """A rule keeps its parameters, since without them it would match other URLs."""
        return b"".join(
            self._scrub(line) if line.lower().lstrip().startswith(b"sitemap") else self._mask(line)
            for line in content.splitlines(keepends=True)
        )

    def restore(self, text: str) -> str:
        """Puts the tokens back in a URL or header that goes to a host which may see them."""
        for placeholder, token in self._tokens.items():
            text = text.replace(placeholder, token)
        return text

    def _scrub(self, text: bytes) -> bytes:
        if self._fields is None:
            return text
        # The whole parameter goes, so that the link is the same URL as one without it.
        text = self._fields.sub(_remaining_separator, text)
        for pattern in self._nested:
            text = pattern.sub(rb"\1", text)
        return self._mask(text)

    def _mask(self, text: bytes) -> bytes:
        for placeholder, pattern in self._bare.items():
            text = pattern.sub(placeholder, text)
        return text

    def _scrub_gzip(self, content: bytes) -> bytes:
        """Sitemaps often come as gzip files."""
        inflater = zlib.decompressobj(wbits=31)
        try:
            plain = inflater.decompress(content, LARGEST_GZIP_FILE)
        except zlib.error:
            return content
        if not inflater.eof or inflater.unused_data or b"\0" in plain[:1024]:
            return content
        scrubbed = self._scrub(plain)
        return content if scrubbed == plain else zlib.compress(scrubbed, wbits=31)


class CookieRedactor:
    """Redacts the session cookies that a site has lately set, which it may put in its links."""

    def __init__(self) -> None:
        # A redactor is made only on demand, since it is slow to make and few cookies are repeated.
        self._by_value = LruCache[str, SecretRedactor | None](MAX_SESSION_COOKIES)

    def add(self, value: str) -> None:
        self._by_value.put(value, self._by_value.get(value))

    def scrub_header(self, text: str) -> str:
        for value in [value for value in self._by_value if value in text]:
            text = self._redactor_for(value).scrub_header(text)
        return text

    def scrub_body(self, content: bytes) -> bytes:
        for value in [value for value in self._by_value if value.encode() in content]:
            content = self._redactor_for(value).scrub_body(content)
        return content

    def restore(self, text: str) -> str:
        for redactor in filter(None, self._by_value.values()):
            text = redactor.restore(text)
        return text

    def _redactor_for(self, value: str) -> SecretRedactor:
        redactor = self._by_value[value] or SecretRedactor((), [value])
        self._by_value.put(value, redactor)
        return redactor


def without_echoes(page: Page, secrets: Iterable[str]) -> Page:
    """A response without these secrets of a request, and with no hash in their place.

    One that could as well be a word of the page is left.
    """
    # Letters and digits are never escaped, so the longest run of them rules most pages out.
    headers = "\n".join(value for _, value in page.headers)
    telling = [
        secret
        for secret in secrets
        if len(secret) >= (12 if secret.isalpha() else 6)
        and (
            (run := max(re.findall("[A-Za-z0-9]*", secret), key=len)) in headers
            or run.encode() in page.content
        )
    ]
    if not telling:
        return page
    pattern = re.compile("|".join(map(_spellings, sorted(telling, key=len, reverse=True))))
    scrubbed = [(name, pattern.sub("REDACTED", value)) for name, value in page.headers]
    page = page.replace(headers=scrubbed)
    content, count = _compile(pattern.pattern).subn(b"REDACTED", page.content)
    return page.replace(content=content) if count and not _is_binary(content) else page


def _is_binary(content: bytes) -> bool:
    return content.startswith(b"%PDF") or b"\0" in content[:1024]


def _remaining_separator(match: re.Match[bytes]) -> bytes:
    return match[1] if match[2] or match[1] == b"?" else b""


def _placeholder(token: str) -> str:
    """The same in every worker and run. A page that does not know the token cannot spell it."""
    digest = hashlib.pbkdf2_hmac("sha256", token.encode(), b"fluxcrawl placeholder", 20_000)
    return f"redacted-{digest[:6].hex()}"


def _compile(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode())


def _spellings(text: str) -> str:
    """A pattern for `text`, plain or escaped for a URL, HTML or JSON."""
    return "".join(map(_character_spellings, text))


def _character_spellings(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    escapes = ["".join(f"%(?:25)*{byte:02x}" for byte in character.encode())]
    escapes += [f"&#0*{code};", f"&#x0*{code:x};", rf"\\u{code:04x}"]
    if code in codepoint2name:
        escapes.append(f"&{codepoint2name[code]};")
    escapes += {" ": [r"\+", "%(?:25)*2b"], "/": [r"\\/"]}.get(character, [])
    return f"(?:(?i:{'|'.join(escapes)})|{re.escape(character)})"
