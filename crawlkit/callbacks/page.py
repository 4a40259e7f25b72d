"""The page that a user's function is given, and the requests that it makes from it."""

import copy
import json as json_module
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlencode

import turbohtml
from multidict import CIMultiDict, CIMultiDictProxy
from turbohtml import Element

from crawlkit.callbacks.selectors import Selector, SelectorList, selector_of
from crawlkit.extraction.body import PageBody
from crawlkit.links.link_requests import LinkRequest
from crawlkit.parsing.charsets import DecodedText, decoded
from crawlkit.parsing.forms import fitting_form, submission
from crawlkit.parsing.links import with_query_in
from crawlkit.parsing.text import text_of
from crawlkit.parsing.visible import make_visible
from crawlkit.records import Document, Page
from crawlkit.urls import address_of

Callback = Callable[["WebPage"], Any]
_NO_JSON: Any = object()  # None is a JSON value.


class NextRequest(NamedTuple):
    """What `follow` and `submit` return, for a function to yield."""

    request: LinkRequest
    then: Callback | None
    data: Mapping[str, Any]

    def __repr__(self) -> str:  # The body may hold a password.
        return repr(self.request)


class WebPage:
    """A response, with the means to select from it and to go on from it."""

    def __init__(
        self,
        page: Page,
        data: dict[str, Any] | None = None,
        source: DecodedText | None = None,
        tree: turbohtml.Document | None = None,
        base: str = "",
    ) -> None:
        """The last three are the parser's, if it has read the page."""
        self.url = address_of(page.url)
        self.status = page.http_status
        self.content = page.content
        """The body's bytes."""
        self.data = data or {}
        """What the request for this page was given as `data`."""
        self._page, self._decoded, self._tree, self._base = page, source, tree, base

    def __repr__(self) -> str:
        return f"<WebPage {self.status} {self.url}>"

    @cached_property
    def headers(self) -> CIMultiDictProxy[str]:
        """Names are in any letter case. `getall` gives each value of one that is repeated."""
        return CIMultiDictProxy(CIMultiDict(self._page.headers))

    @property
    def source(self) -> str:
        """The body, decoded."""
        return self._body.source

    @cached_property
    def text(self) -> str:
        """What a reader sees. Of a page that is no HTML, the source."""
        if isinstance(self._page, Document) and self._page.text and self._body.kind != "json":
            return self._page.text
        return self.source if (body := self._visible_body()) is None else text_of(body)

    @cached_property
    def markdown(self) -> str:
        """The page without its navigation."""
        from crawlkit.parsing.main_content import main_content  # Slow to load.
        from crawlkit.parsing.markdown import to_markdown

        document = self._page if isinstance(self._page, Document) else Document(self.url)
        if document.markdown or (body := self._visible_body()) is None:
            return document.markdown or self.text
        return to_markdown(main_content(body, document.title, None), self.urljoin(""))[0]

    def json(self) -> Any:
        return json_module.loads(self.source)

    @cached_property
    def selector(self) -> Selector:
        return selector_of(self._body)

    def css(self, query: str) -> SelectorList:
        return self.selector.css(query)

    def xpath(self, query: str, **variables: Any) -> SelectorList:
        return self.selector.xpath(query, **variables)

    def urljoin(self, reference: str) -> str:
        return self._body.absolute(reference)

    def follow(
        self,
        link: str | Selector,
        then: Callback | None = None,
        *,
        data: Mapping[str, Any] | None = None,
        method: str | None = None,
        json: Any = _NO_JSON,
        form: Mapping[str, Any] | None = None,
        body: bytes | str | None = None,
        headers: Mapping[str, str] | None = None,
        retry: bool = False,
        login: bool = False,
    ) -> NextRequest:
        """A request for a URL, or for the target of a selected link. With a body it is a POST.

        `then` is called with its response, and by default is the crawl's first function. `retry`
        allows a failed POST to be sent again, and `login` says that it starts the session.
        """
        content, sent = _encoded(json, form, body), dict(headers or {})
        if content and content[1] and "content-type" not in map(str.lower, sent):
            sent["Content-Type"] = content[1]
        request = LinkRequest(
            self._target(_reference_in(link)),
            method=(method or ("POST" if content else "GET")).upper(),
            headers=sent,
            body=content[0] if content else b"",
            retry=retry,
            login=login,
        )
        return NextRequest(request, then, dict(data or {}))

    def follow_all(
        self, links: Iterable[str | Selector], then: Callback | None = None, **options: Any
    ) -> list[NextRequest]:
        """`follow` for each. A selected element without an address is passed over."""
        return [self.follow(link, then, **options) for link in links if not _lacks_address(link)]

    def submit(
        self,
        form: str = "form",
        fields: Mapping[str, Any] | None = None,
        *,
        button: str | None = None,
        then: Callback | None = None,
        data: Mapping[str, Any] | None = None,
        retry: bool = False,
        login: bool = False,
    ) -> NextRequest:
        """Send the form that a CSS selector finds, as a browser would, with `fields` filled in."""
        if not (html := self._body.html):
            raise ValueError(f"the page has no form at {form!r}")
        fields, base, charset = fields or {}, self.urljoin(""), self._source.charset
        chosen = fitting_form(html.tree, form, fields)
        request = submission(chosen, base, charset, fields, button, page_url=self.url)
        request = request.replace(retry=retry, login=login or request.login)
        return NextRequest(request, then, dict(data or {}))

    @cached_property
    def _source(self) -> DecodedText:
        content_type = self._page.header("content-type")
        return self._decoded or decoded(self.url, self.content, content_type)

    @cached_property
    def _body(self) -> PageBody:
        page = self._page if self._page.url == self.url else self._page.replace(url=self.url)
        return PageBody(page, self._source.text, self._tree, self._base, in_worker=False)

    def _visible_body(self) -> Element | None:
        if not (html := self._body.html):
            return None
        make_visible(tree := copy.copy(html.tree))
        return tree.find("body")

    def _target(self, reference: str) -> str:
        return self.urljoin(with_query_in(self._source.charset, reference.strip()))


def _lacks_address(link: str | Selector) -> bool:
    return not (isinstance(link, str) or isinstance(link.root, str) or "href" in link.attrib)


def _reference_in(link: Any) -> str:
    if isinstance(link, str):
        return link
    if not hasattr(link, "root"):
        what = "None" if link is None else f"a {type(link).__name__}"
        raise TypeError(f"follow takes a URL or one selected link, and was given {what}")
    if _lacks_address(link):
        raise ValueError(f"{link!r} has no href")
    return str(link.root if isinstance(link.root, str) else link.attrib["href"])


def _encoded(
    json: Any, form: Mapping[str, Any] | None, body: bytes | str | None
) -> tuple[bytes, str] | None:
    """The body and its type."""
    if (json is not _NO_JSON) + (form is not None) + (body is not None) > 1:
        raise TypeError("give only one of json, form and body")
    if json is not _NO_JSON:
        return json_module.dumps(json).encode(), "application/json"
    if form is not None:
        return urlencode(form, doseq=True).encode(), "application/x-www-form-urlencoded"
    return None if body is None else (body.encode() if isinstance(body, str) else body, "")
