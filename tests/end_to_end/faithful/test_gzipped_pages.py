"""The archive keeps a gzipped body as it arrived, and all that reads it gives the page."""

import base64
import gzip
import hashlib
import json

from tests.command import FAST, export, fluxcrawl, settings
from tests.web import gzipped, page

PAGE = page(title="Kettle", body="Boils water. " * 50)


def test_digests_duplicates_exports_and_a_new_parse_go_by_the_decoded_body(web, out):
    site = web.site({"/": page("/plain", "/zipped"), "/plain": PAGE, "/zipped": gzipped(PAGE)})
    urls, body = [site.url("/plain"), site.url("/zipped")], PAGE.body.encode()

    fluxcrawl("crawl", site.url(), "--out", out, *FAST, "-c", "content.duplicates=exact")

    archive = b"".join(gzip.decompress(file.read_bytes()) for file in out.glob("warc/*.gz"))
    assert site.pages["/zipped"].body in archive
    rows = export(out)
    assert {rows[url]["digest"] for url in urls} == {hashlib.sha1(body).hexdigest()}
    assert {rows[url]["duplicate"] for url in urls} == {None, "exact"}
    raw = map(json.loads, fluxcrawl("export", out, "--raw").stdout.splitlines())
    assert [base64.b64decode(row["content"]) for row in raw if row["url"] in urls] == [body] * 2

    titles = settings({"extractors": {"titles": {"fields": {"title": "title"}}}})
    fluxcrawl("crawl", "--out", out, *titles)

    records = fluxcrawl("export", out, "--records", "titles").stdout
    assert records.count("Kettle") == 2 and not site.repeats()
