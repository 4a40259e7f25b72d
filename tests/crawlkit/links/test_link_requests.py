"""The links of requests with a method and a body, and the secrets that stay out of them."""

import json
from urllib.parse import urlencode

import pytest

from crawlkit import metadata as keys
from crawlkit.fetching.sent_once import SentOnce
from crawlkit.links.link_requests import LinkRequest, held_login, to_link, with_secrets
from crawlkit.links.stored_requests import StoredRequest
from crawlkit.protocols.http.response import Declined, FetchError
from crawlkit.records import Page, Status, StatusUpdate
from crawlkit.revisits.scheduling import Scheduler, ScheduleSettings
from crawlkit.urls import address_of

URL = "https://shop.example/api"
MULTIPART = '--b\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}\r\n'


def post(body, **options):
    return LinkRequest(URL, "POST", body=body.encode(), **options)


def graphql(secret):
    password = json.dumps(f'a"\\{secret}')
    return f'mutation {{ enter(user: "me",\npassword: {password}, n: "1") {{ id }} }}'


def source(content="", url="https://shop.example/list", **metadata):
    return Page(url, content.encode(), metadata, fetched_at=5.0)


def link_of(request, page=None):
    return to_link(request, page or source())[0]


def test_a_link_is_the_same_only_for_the_same_request():
    requests = [
        LinkRequest(URL),
        LinkRequest(URL, headers={"Range": "items=10-19"}),
        LinkRequest(URL, "PUT", body=b"a=1"),
        post("a=1"),
        post("a=2"),
    ]
    links = list(map(link_of, requests))
    assert len(set(links)) == len(requests)
    assert links[0] == URL and set(map(address_of, links)) == {URL}
    assert link_of(post("a=1", headers={"Referer": "https://shop.example/2"})) == links[3]
    first, second = (link_of(post(f"a=1&_token={n}"), source(n)) for n in ("abc", "xyz"))
    assert first == second


@pytest.mark.parametrize(
    "request_with",
    [
        lambda secret: post(f"n=1&user%5Bpassword%5D={secret}"),
        lambda secret: post(f"n=1&word={secret}", secret_fields=frozenset(["word"])),
        lambda secret: post(json.dumps({"a": ["x"], "auth": {"apiKey": f'{secret}"é'}})),
        lambda secret: post(json.dumps({"pin": int(secret)})),
        lambda secret: post(f"<a><n>1</n><s:Password kind='x'>{secret}</s:Password></a>"),
        lambda secret: post(
            MULTIPART.format("n", 1) + MULTIPART.format("pwd", f"a\r\n{secret}") + "--b--\r\n",
            headers={"Content-Type": "multipart/form-data; boundary=b"},
        ),
        lambda secret: post(f'<login user="me" password="{secret}"/>'),
        lambda secret: post(graphql(secret)),
        lambda secret: post(json.dumps({"query": graphql(secret)})),
        lambda secret: post(json.dumps({"variables": json.dumps({"pin": f'"{secret}'})})),
        lambda secret: post(urlencode({"n": 1, "query": graphql(secret)})),
        lambda secret: post(urlencode({"data": json.dumps({"pin": f'"{secret}'})})),
        lambda secret: LinkRequest(f"{URL}?n=1&api_key={secret}", "POST", body=b"n=1"),
        lambda secret: LinkRequest(URL, headers={"Authorization": f"Bearer {secret}"}),
        lambda secret: LinkRequest(f"{URL}?w={secret}", secret_fields=frozenset(["w"])),
    ],
)
def test_a_secret_leaves_no_trace_and_is_put_back(request_with):
    other = to_link(request_with("7654321"), source())
    link, metadata = to_link(request := request_with("1234567"), source())
    assert (link, metadata) == other
    whole = with_secrets(address_of(link), StoredRequest.of(metadata))
    assert (whole.url, whole.headers, whole.body) == (request.url, request.headers, request.body)
    assert with_secrets(address_of(link), StoredRequest.of(metadata), since=6.0) is None


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *[(name, "") for name in ("nextPageToken", "passengers", "sort_key", "author")],
        ("token", '{"t": "a\\/b\\u002B1", "u": "a/b&#x2B;2"}'),
    ],
)
def test_what_says_which_page_is_next_is_no_secret(name, content):
    links = {link_of(post(json.dumps({name: f"a/b+{n}"})), source(content)) for n in (1, 2)}
    assert len(links) == 2


def test_a_token_from_a_header_or_from_data_says_which_page_is_next():
    by_header = source().replace(headers=[("X-Next", "c-1"), ("X-Last", "c-2")])
    for page in by_header, source(**{keys.CALLBACK_DATA: ['{"at": ["c-1", "c-2"]}']}):
        assert link_of(post("token=c-1"), page) != link_of(post("token=c-2"), page)


def test_a_logins_url_is_stored_without_its_secrets():
    request = LinkRequest(f"{URL}?next=a&password=1234567", "POST", body=b"n=1", login=True)
    assert address_of(link_of(request)) == f"{URL}?next=a&password=REDACTED"


def test_a_login_is_not_sent_with_the_token_of_an_old_or_a_stored_page():
    def held(page, since):
        return held_login(StoredRequest.of(to_link(post("a=1", login=True), page)[1]), since)

    assert held(source(), since=5.0)
    assert not held(source(), since=6.0)
    assert not held(source(**{keys.REPARSED: ["5.0"]}), since=0.0)


@pytest.mark.parametrize("login", [False, True])
def test_requests_of_one_page_that_differ_only_in_a_secret_are_not_merged(login):
    page = source()
    first, second, again = (link_of(post(f"password={n}", login=login), page) for n in (1, 2, 1))
    assert first == again != second


def test_a_post_from_a_login_page_is_a_login_unless_that_page_is_behind_it():
    _, metadata = to_link(post("who=zebra"), source(url="https://shop.example/login"))
    assert StoredRequest.of(metadata).login and "zebra" not in str(metadata)
    behind = source(url="https://shop.example/login", **metadata)
    assert StoredRequest.of(to_link(post("page=2"), behind)[1]).body == "page=2"


@pytest.mark.parametrize(
    "options",
    [{"method": "GET /"}, {"headers": {"Host": "a"}}, {"headers": {"A": "b\r\nC: d"}}],
)
def test_a_request_that_cannot_be_sent_is_refused_where_it_is_made(options):
    with pytest.raises(ValueError, match=r"method|header"):
        LinkRequest(URL, **options)


@pytest.mark.parametrize("retry", [False, True])
def test_a_post_is_revisited_only_if_it_may_be_repeated(retry):
    link, metadata = to_link(post("a=1", retry=retry))
    scheduler = Scheduler(ScheduleSettings(error_mins=5))
    for status, reason in [
        (Status.FETCHED, ""),
        (Status.ERROR, "HTTP 500"),
        (Status.FETCH_ERROR, "processing timed out"),
    ]:
        due = scheduler.decide(StatusUpdate(link, metadata, status, reason), 0).due
        assert (due is not None) is retry


def test_a_replayed_tuple_gets_the_first_result_of_its_post():
    sent, answer = SentOnce(), Page(URL, b"done")
    assert sent.earlier("a", {}, 0) is None
    assert sent.earlier("a", {}, 1).reason == "broken off"
    sent.note("a", answer, 2)
    assert sent.earlier("a", {keys.FAILURE_COUNT: ["1"]}, 3) == answer
    assert isinstance(sent.earlier("elsewhere", {keys.FAILURE_COUNT: ["1"]}, 3), Declined)
    sent.note("a", FetchError("connection refused", sent=False), 4)
    assert sent.earlier("a", {}, 5) is None
