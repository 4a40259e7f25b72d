"""What a client of the service sends. Nothing here is fetched: jobs are only checked."""

import functools
import gzip
import pickle
import time

import msgspec
from pydantic import ValidationError

import flux
from crawlkit.urls import normalize
from flux.files import resource
from fluxcrawl.service.api.paging import Offset, cursor_for, position_of
from fluxcrawl.service.crawl_requests.spec import CrawlRequestSpec
from fluxcrawl.service.jobs.field_errors import MAX_FIELD_PROBLEMS, InvalidError, TooManySeedsError
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.permissions import is_service_wide
from fluxcrawl.service.jobs.request_bodies import ParsedBody, RequestBody
from fluxcrawl.service.jobs.spec import JobSpec
from fluxcrawl.service.jobs.submitted_seeds import SeedFile
from fluxcrawl.service.jobs.validation import JobValidator
from tests.fuzz import target

MAX_SEEDS = 20
JOBS = (
    b"name: shop\nseeds: [https://a.example/x]\nscope: prefix\nlimits: {depth: 5, seconds: 1.5}\n",
    b"seeds: |\n  http://a.example/\tmax.depth=2\nconfig:\n  fetcher.server.delay: 2\n"
    b"  http.custom.headers: [X-A=b]\n  http.basicauth.user: me\n  metadata.transfer: [label.a]\n",
    b"sitemaps: [http://a.example/s.xml]\nstores: []\nfilters:\n  content: {type: text/html}\n"
    b"  links: {or: [{not: {pattern: /cart/}}, {prefix: /a}]}\n",
    b'{"seed_lists": ["http://a.example/l"], "extractors": {"p": {"each": "p", '
    b'"fields": {"a": "h2::text"}}}, "config": {"http.timeout": 500}}',
)


@functools.cache
def _validator():
    config = {"urlfrontier.embedded.path": "frontier", "fetchInterval.default": -1}
    document = flux.read_flux(resource("crawler.flux")).with_config(config)
    return JobValidator(document, MAX_SEEDS, is_operator=False)


def _body(data):
    return RequestBody(data, "json" if data.startswith(b'{"') else "yaml")


def _unless_refused(read, *arguments):
    try:
        return read(*arguments)
    except TooManySeedsError:
        return None
    except InvalidError as error:
        assert 0 < len(error.faults) <= MAX_FIELD_PROBLEMS
        assert all(
            fault.detail and (fault.line is None or fault.line >= 1) for fault in error.faults
        )
        msgspec.json.encode(pickle.loads(pickle.dumps(error)).faults)  # As it reaches the client.
        return None


def _check_seeds(seeds):
    assert 0 < len(list(seeds)) <= MAX_SEEDS
    for url, metadata in seeds:
        assert url.startswith(("http://", "https://"))
        assert normalize(url) == url
        msgspec.json.encode(metadata)


@target(*JOBS)
def job_fields(data):
    """Without the topology's validation, which makes `job` a hundred times slower."""
    if spec := _unless_refused(lambda: ParsedBody(_body(data)).read(JobSpec)):
        as_json = msgspec.json.encode(spec.model_dump())
        assert ParsedBody(RequestBody(as_json, "json")).read(JobSpec) == spec


@target(*JOBS)
def job(data):
    if draft := _unless_refused(_validator().job, _body(data)):
        _check_seeds(draft.seeds)
        assert not any(map(is_service_wide, draft.config))
        kept = {"name": draft.name, "config": draft.config, "submitted": draft.submitted}
        stored = msgspec.json.encode(Job(id="1", owner="me", created=0, **kept))
        read = msgspec.json.decode(stored, type=Job)
        assert msgspec.json.encode(read.config) == msgspec.json.encode(draft.config)


@target(
    b"http://a.example/\tmax.depth=2\tlabel.a=b\r\n# note\n\nhttps://b.example/\tpriority=5\n",
    "url,name\nhttp://a.example/\u00e9,A\n".encode("utf-16"),
    gzip.compress(b"http://a.example/\nftp://b.example/\n", mtime=0),
    b'{"seeds": ["http://a.example/\\tlabel.a=b"], "sitemaps": "http://a.example/s.xml"}',
)
def submitted_seeds(data):
    body = _body(data) if data.startswith(b"{") else SeedFile(data)
    if seeds := _unless_refused(_validator().more_seeds, {}, body):
        _check_seeds(seeds)


@target(
    b'{"url": "https://a.example/", "freshness": 0.5, "notification": "me@a.example"}',
    b'{"url": "a", "partially": false, "format": "csv", "notification": {"sms": "+1 555 550123"}}',
    b'{"url": "a", "deadline": 1e12, "notification": "https://b.example:8/hook?a=b"}',
)
def crawl_request(data):
    try:
        fields = msgspec.json.decode(data, type=dict)
        spec = CrawlRequestSpec.model_validate({"deadline": time.time() + 3600} | fields)
    except (msgspec.DecodeError, UnicodeError, RecursionError, ValidationError):
        return
    assert spec.url.isprintable()
    if spec.notification and (notice := spec.notification.notice()):
        # It goes into a mail header, a form or a request line.
        assert notice.to.isascii()
        assert notice.to.isprintable()
        assert type(spec.notification)(**{notice.channel: notice.to}).notice() == notice


@target(b'"http://a.example/"', b"50", b'["http://a.example/", 3]', b"NTA")
def cursor(data):
    given = data.decode(errors="replace")
    as_cursor = cursor_for(msgspec.Raw(data))
    assert position_of(cursor_for(given), str, None) == given
    for kind in (str, Offset, tuple[str, Offset]):
        for text in (given, as_cursor):
            place = _unless_refused(position_of, text, kind, None)
            assert position_of(cursor_for(place), kind, None) == place
