import asyncio
import contextlib

from crawlstore.folder import CrawlFolder
from crawlstore.pages import PageWriter, Visit
from fluxcrawl.service.jobs.url_index import FILE_NAME, MAX_SAMPLES, UrlIndex


def store(folder, task, *visits):
    with contextlib.closing(PageWriter(folder.page_file("store", task))) as writer:
        asyncio.run(writer.write([Visit(url, "job", *rest) for url, *rest in visits]))


def test_each_url_counts_once_in_its_latest_state_whichever_file_has_that(tmp_path):
    folder = CrawlFolder(tmp_path)
    store(folder, 0, ("a", 1, "FETCH_ERROR", None, "timed out"), ("b", 9, "FETCHED", 200))
    assert UrlIndex(folder).update() == ({"FETCH_ERROR": 1, "FETCHED": 1}, {"timed out": 1}, 1, 2)

    store(folder, 1, ("a", 2, "ERROR", 404, "HTTP 404"), ("b", 3, "FETCH_ERROR", None, "late"))
    store(folder, 0, ("b", 10, "FETCHED", 200))
    expected = {"ERROR": 1, "FETCHED": 1}, {"HTTP 404": 1}, 2, 5
    assert UrlIndex(folder).update() == expected
    (tmp_path / FILE_NAME).unlink()
    assert UrlIndex(folder).update() == expected


def test_a_long_life_has_a_bounded_number_of_samples(tmp_path):
    folder = CrawlFolder(tmp_path)
    store(folder, 0, *((f"u{n}", 100 + n, "FETCHED") for n in range(5000)))
    UrlIndex(folder).update()
    samples = UrlIndex(folder).progress(100)
    assert MAX_SAMPLES / 2 < len(samples) <= MAX_SAMPLES
    assert all(counts["FETCHED"] == at - 100 for at, counts in samples)
    assert samples[-1][0] == 5100


def test_a_host_is_matched_whole_on_any_port_and_scheme(tmp_path):
    folder = CrawlFolder(tmp_path)
    own = ["http://127.0.0.3/", "http://127.0.0.3:81/a", "https://127.0.0.3/b"]
    others = ["http://127.0.0.30/", "http://a.test/?to=http://127.0.0.3/", "no url"]
    store(folder, 0, *((url, 1, "ERROR") for url in own + others), (own[0], 2, "FETCHED"))
    index = UrlIndex(folder)
    index.update()
    assert index.urls("", 10, queue=("127.0.0.3", "byHost")) == own
    assert index.by_queue(["127.0.0.3"], "byHost") == [{"FETCHED": 1, "ERROR": 2}]
