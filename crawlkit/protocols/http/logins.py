"""Recognises login links, logout links and login pages by how they are usually written."""

import functools
import re
from collections.abc import Iterator
from urllib.parse import parse_qsl, unquote

# Patterns with these words are slow to compile, so that waits for a crawl that logs in.
_LOGOUT = (
    r"log[-_ ]?(?:me[-_ ])?(?:out|off)|sign[-_ ]?(?:me[-_ ])?out|end[-_ ]?session|abmelden"
    r"|ausloggen|(?:se[-_ ])?d[eé]connecter|d[eé]connexion|cerrar[-_ ]?sesi[oó]n|uitloggen"
    r"|logga[-_ ]?ut|wyloguj|выйти|ログアウト|退出登录|登出|로그아웃"
)
_LOGIN = (
    r"log[-_ ]?[io]n|sign[-_ ]?[io]n|anmeld(?:en|ung)|connexion|se[-_ ]connecter|inloggen"
    r"|iniciar[-_ ]?sesi[oó]n|войти|ログイン|登录|로그인"
)
_BEFORE = r"(?:(?:user|account|customer|member|admin|do|saml2?|sso|oidc|auth|service|wp|j)[-_]?)?"
_AFTER = r"(?:[-_]?(?:all|user|action|page|form|servlet|handler))?"
# A whole name only: `/blog/how-to-log-out` is an article.
_LOGOUT_NAME = f"{_BEFORE}(?:{_LOGOUT}){_AFTER}"
_LOGIN_NAME = f"{_BEFORE}(?:{_LOGIN}|sso|authorize|authenticate){_AFTER}"
_LOGOUT_TEXT = rf"\W*(?:{_LOGOUT})(?: now| everywhere)?(?: ?[(\[].*)?\W*"
# Parameters that choose what a script does. `?q=logout` only searches.
_ROUTING = re.compile(r"a|act(?:ion)?|cmd|do|event|func|m|method|mode?|op|page|r|route|task|title")

_LINK = re.compile(
    r"""<(?:a|form|button)\s([^<>]{0,1000})>(?:\s*<(?!a\s|/a>)[^<>]{0,300}>){0,4}([^<]{0,80})"""
)
_TARGET = re.compile(r"""(?:href|action)\s*=\s*["']?([^"'\s]+)""")
_PASSWORD_FIELD = re.compile(r"""<input\s[^<>]{0,500}type\s*=\s*["']?password""")
_LOGIN_HEADING = rf"<(?:title|h1)[^<>]{{0,200}}>[^<]{{0,100}}\b(?:{_LOGIN})\b"
_LOGIN_TITLE = (
    rf"<(?:title|h1)[^<>]{{0,200}}>(?:[^<]{{0,100}}[-|:·] )?\s*(?:please )?"
    rf"(?:(?:{_LOGIN})(?: required| to [^<]{{0,60}})?"
    r"|(?:your )?session (?:has )?(?:expired|timed out))\s*[<|:·.!-]"
)
_HEADINGS = re.compile(rb"<title[^<]*"), re.compile(rb"<h1[^<]*")
_REFRESH = re.compile(r"""<meta\s[^<>]{0,100}content\s*=\s*["']\d;\s*url\s*=\s*'?([^"'\s>]+)""")
_SCRIPT_REDIRECT = re.compile(r"""location(?:\.href|\.replace|\.assign)?\s*[=(]\s*["']([^"']+)""")
_LONGEST_REDIRECT_PAGE = 2000


def is_logout(url: str, anchor_text: str = "") -> bool:
    """Whether following this link would probably end a session."""
    if anchor_text and re.fullmatch(_LOGOUT_TEXT, " ".join(anchor_text.lower().split())):
        return True
    # Few URLs have the word at all, and looking for it is cheaper than taking them apart.
    has_word = re.search(_LOGOUT, unquote(url).lower())
    return bool(has_word) and any(map(re.compile(_LOGOUT_NAME).fullmatch, _names_in(url)))


def is_login(url: str) -> bool:
    is_login_host = re.match(r"https?://(?:login|signin|sso|auth|accounts)\.", url)
    return bool(is_login_host) or has_login_path(url)


def has_login_path(url: str) -> bool:
    return any(map(re.compile(_LOGIN_NAME).fullmatch, _names_in(url)))


def _names_in(url: str) -> Iterator[str]:
    """The parts of the path, and the parameters that may name an action."""
    address, _, query = url.lower().partition("?")
    path = address.partition("://")[2].partition("/")[2] if "://" in address else address
    routes = [unquote(path)]
    for name, value in parse_qsl(query, keep_blank_values=True):
        routes.append(value if _ROUTING.fullmatch(name) else name)
    for route in routes:
        yield from re.split(r"[/.:;]", route)


class LoginMarks:
    """What an HTML page shows of its reader's session."""

    def __init__(self, content: bytes) -> None:
        self._content, self._lowered = content, content.lower()

    @property
    def asks_for_password(self) -> bool:
        return b"password" in self._lowered and _PASSWORD_FIELD.search(self._html) is not None

    @functools.cached_property
    def offers_logout(self) -> bool:
        return any(is_logout(*link) for link in self._links_with(_LOGOUT))

    @property
    def offers_login(self) -> bool:
        links = self._links_with(_LOGIN)
        return any(is_login(url) or re.fullmatch(_LOGIN, text.strip()) for url, text in links)

    @property
    def has_login_heading(self) -> bool:
        return re.search(_LOGIN_HEADING, self._headings) is not None

    @property
    def demands_login(self) -> bool:
        """Whether the page is titled "Sign in" or "Session expired", or only leads to a login."""
        if re.search(_LOGIN_TITLE, self._headings):
            return True
        if len(self._content) > _LONGEST_REDIRECT_PAGE:
            return False
        targets = _REFRESH.findall(self._html) + _SCRIPT_REDIRECT.findall(self._html)
        return any(map(is_login, targets))

    @functools.cached_property
    def _html(self) -> str:
        return self._content.decode(errors="replace").lower()

    @property
    def _headings(self) -> str:
        """Each up to the next tag. Most pages need no more than these to be decoded."""
        found = [match[0] + b"<" for start in _HEADINGS for match in start.finditer(self._lowered)]
        return b"".join(found).decode(errors="replace").lower()

    def _links_with(self, word: str) -> Iterator[tuple[str, str]]:
        has_word = re.compile(word).search
        for link in _LINK.finditer(self._html):
            if has_word(link[0]):
                target = _TARGET.search(link[1])
                yield target[1].replace("&amp;", "&") if target else "", link[2]
