import asyncio
import contextlib

from crawlstore.folder import CrawlFolder
from crawlstore.pages import PageWriter, Visit
from fluxcrawl.service.jobs.url_index import MAX_SAMPLES, UrlIndex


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
    (tmp_path / "tally.sqlite").unlink()
    assert UrlIndex(folder).update() == expected


def test_a_long_life_has_a_bounded_number_of_samples(tmp_path):
    folder = CrawlFolder(tmp_path)
    store(folder, 0, *((f"u{n}", 100 + n, "FETCHED") for n in range(5000)))
    UrlIndex(folder).update()
    samples = UrlIndex(folder).progress(100)
    assert MAX_SAMPLES / 2 < len(samples) <= MAX_SAMPLES
    assert all(counts["FETCHED"] == at - 100 for at, counts in samples)
    assert samples[-1][0] == 5100
