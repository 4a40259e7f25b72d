"""Fills in the form of `http.login`, and tells from a page whether any login by form holds."""

import re
from collections.abc import Sequence
from urllib.parse import parse_qsl

import turbohtml

from crawlkit import urls
from crawlkit.links.link_requests import LinkRequest
from crawlkit.links.stored_requests import StoredRequest
from crawlkit.parsing.charsets import decoded
from crawlkit.parsing.forms import fitting_form, submission
from crawlkit.parsing.tree import parse_tree
from crawlkit.protocols.http.login_settings import LoginForm, LoginTest
from crawlkit.protocols.http.logins import LoginMarks, has_login_path
from crawlkit.protocols.http.response import redirect_target
from crawlkit.protocols.http.sessions import ControlPage, RefusalSign
from crawlkit.records import Page

_FORM = re.compile(rb"<(?:form|FORM)")
_TYPED = (
    "input[name]:is(:not([type]), [type=text i], [type=email i], [type=tel i], [type=password i])"
)


def filled_in(login: LoginForm, page: Page) -> LinkRequest:
    """The request that logs in from the form's page. Raises `ValueError` if it has no such form."""
    source = decoded(page.url, page.content, page.header("content-type"))
    tree = parse_tree(source.text)
    form, base = fitting_form(tree, login.form, login.fields), tree.select_one("base[href]")
    names = {control.attr("name") or "" for control in tree.select("input, select, textarea")}
    if names.isdisjoint(login.fields):
        known = ", ".join(sorted(filter(None, names))) or "none"
        raise ValueError(f"the page has none of the given fields. It has: {known}")
    base_url = page.url if base is None else urls.absolute(page.url, base.attr("href") or "")
    request = submission(
        form, base_url, source.charset, login.fields, login.button, page_url=page.url
    )
    return request.as_login(page)


class LoginSigns:
    """What one login adds to the usual signs of a lost session: its form, and the user's test."""

    def __init__(self, form_url: str, test: LoginTest | None = None) -> None:
        self._form_url, self.test = form_url.partition("?")[0], test
        self._names: set[str] = set()
        self._is_tested_everywhere = False
        self.control = ControlPage(test.url, True) if test and test.url else None
        """A page that settles whether the session holds."""

    def note_fields(self, login: StoredRequest) -> None:
        self._names = {name for name, _ in parse_qsl(login.body)}

    def sign_of(self, page: Page, marks: LoginMarks | None) -> RefusalSign | None:
        if target := redirect_target(page):
            is_to_form = target.partition("?")[0] == self._form_url != page.url.partition("?")[0]
            return RefusalSign.LOGIN_REDIRECT if is_to_form else None
        if page.http_status != 200:
            return None
        is_control = bool(self.control and self.control.url == page.url)
        if self.test and (marks or is_control):
            if self._passes(self.test, page):
                self._is_tested_everywhere |= not is_control
                return None
            if is_control:
                return RefusalSign.FAILED_TEST
        if marks and self._shows_form(page) and not marks.offers_logout:
            return RefusalSign.LOGIN_PAGE
        return RefusalSign.FAILED_TEST if marks and self._is_tested_everywhere else None

    def failure(self, pages: Sequence[Page], *, by_looks: bool) -> str:
        """Why the responses to a login, and the test's page after them, show that it failed."""
        page = pages[-1]
        for each in pages:
            if each.http_status in (401, 403) or (each is pages[0] and each.http_status >= 400):
                return f"{each.url} answers {each.http_status}"
        if self.test and not self._passes(self.test, page):
            return f"{page.url} fails the test of http.login"
        marks = LoginMarks(page.content)
        if by_looks and not (self.test or marks.offers_logout) and self._shows_form(page):
            return f"{page.url} shows the form again"
        is_page = page.http_status == 200 and not has_login_path(page.url)
        if len(pages) > 1 and is_page and (self.test or marks.offers_logout):
            self.control = self.control or ControlPage(page.url, True)
        return ""

    def _shows_form(self, page: Page) -> bool:
        content = page.content  # Most pages are then not parsed.
        may_have = _FORM.search(content) and any(name.encode() in content for name in self._names)
        return bool(may_have) and any(map(self._is_ours, _tree(page).select("form")))

    def _is_ours(self, form: turbohtml.Element) -> bool:
        """A login's next step asks for more than was sent, and a newsletter's form for less."""
        asked, named = (
            {each.attr("name") for each in form.select(css)} for css in (_TYPED, "[name]")
        )
        is_whole = self._names <= named or form.select_one("[type=password i]") is not None
        return bool(asked) and asked <= self._names and is_whole

    @staticmethod
    def _passes(test: LoginTest, page: Page) -> bool:
        if page.http_status >= 300:
            return False
        tree = _tree(page)
        if test.css and tree.select_one(test.css) is None:
            return False
        if not test.text:
            return True
        tree.remove("script, style, template")
        text = tree.root.text if tree.root else ""
        return " ".join(test.text.split()) in " ".join(text.split())


def _tree(page: Page) -> turbohtml.Document:
    return parse_tree(decoded(page.url, page.content, page.header("content-type")).text)
