import hashlib
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from crawlkit.parsing.fingerprints import NEAR, fingerprint, similarity
from crawlstore.duplicates import DuplicateIndex
from tests.crawlkit.parsing.conftest import reader, served


def prose(seed, words=400):
    return " ".join(map(str, random.Random(seed).choices(range(5000), k=words)))


@pytest.fixture
def mark(tmp_path):
    index = DuplicateIndex(tmp_path / "index")
    yield lambda url, text, crawl="": index.mark(url, text, fingerprint(text), crawl)
    index.close()


def test_similarity_estimates_the_share_of_common_shingles():
    half = similarity(fingerprint(f"{prose(1)} {prose(2)}"), fingerprint(prose(1)))
    han = "".join(map(chr, random.Random(1).choices(range(0x4E00, 0x5E00), k=500)))

    assert 0.4 < half < 0.6
    assert similarity(fingerprint(prose(1)), fingerprint(prose(2))) < 0.05
    assert similarity(fingerprint(han), fingerprint(han + "終")) > NEAR
    assert similarity(fingerprint("..."), fingerprint("")) == 0


def test_a_replay_gets_the_same_marks(mark):
    pages = {"a": prose(1), "b": prose(1), "c": prose(1) + " x", "d": prose(1) + " x", "e": "other"}
    marks = {"a": ("", ""), "b": ("exact", "a"), "c": ("near", "a"), "d": ("exact", "c")}

    for order in ("abcde", "edcba"):
        assert {url: mark(url, pages[url]) for url in order} == marks | {"e": ("", "")}
    assert mark("b", prose(1), "another crawl") == ("", "")


def test_a_page_that_changed_is_no_longer_what_it_was(mark):
    mark("a", prose(1))

    assert mark("a", prose(1) + " edited") == ("", "")
    assert mark("a", prose(2)) == ("", "")
    assert mark("b", prose(1)) == ("", "")


def test_no_revisits_make_a_circle(mark):
    chance, repeats = random.Random(0), {}
    texts = [prose(seed, 100) + ending for seed in (1, 2) for ending in ("", " a", " b")]

    for _ in range(1000):
        url = chance.choice("abcde")
        repeats[url] = mark(url, chance.choice(texts)).url
        for _ in "abcde":
            url = repeats.get(url, "")
        assert url == ""


def test_of_twins_in_several_workers_one_is_the_original(tmp_path):
    def work(worker):
        index = DuplicateIndex(tmp_path / "index")
        kinds = [index.mark(f"{worker}/{number}", str(number)).kind for number in range(100)]
        index.close()
        return kinds.count("")

    with ThreadPoolExecutor(3) as workers:
        assert sum(workers.map(work, range(3))) == 100


def test_the_python_manual(manual, tmp_path):
    index, read = DuplicateIndex(tmp_path / "index"), reader({"content.duplicates": "near"}).read

    def marked(name, html):
        document = read(served(html)).document
        return index.mark(name, document.digest, fingerprint(document.main_text))

    pages = {str(path): path.read_text() for path in sorted(manual.rglob("*.html"))}
    repeats = [name for name, html in pages.items() if marked(name, html).kind]

    assert len(repeats) < len(pages) / 100
    for name in sorted(pages, key=lambda name: len(pages[name]))[20::100]:
        mirrored = re.sub('(?s)(<div class="footer">).*?</div>', r"\1A mirror</div>", pages[name])
        assert marked("mirror", mirrored) == ("near", name)
    index.close()


def test_fingerprints_match_those_that_release_0_1_0_stored():
    text = "It\u2019s a_b, NAÏVE—café… 東京 ภาษา x² हिन्दी İ 3.14 “one two”"

    assert hashlib.sha1(fingerprint(text)).hexdigest() == "e4009d1ffef0db9c26146158d6dab50d6c06d364"
