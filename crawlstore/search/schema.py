"""How pages are kept in tantivy, and how text becomes words."""

import contextlib
import unicodedata
from collections.abc import Iterable, Iterator

import tantivy
from tantivy import Filter, Tokenizer

from crawlstore.folder import CrawlFolder
from crawlstore.search.layout import Layout, damaged
from crawlstore.search.settings import TEXT

# Our own fields start with a capital, which those of scorers cannot.
ID, URL, TITLE, CRAWL_ID, HOST, LANGUAGE = "Id", "Url", "Title", "CrawlId", "Host", "Language"
TEXT_DIGEST, FINGERPRINT, STAMP, BOOST = "TextDigest", "Fingerprint", "Stamp", "Boost"
MIN_BOOST, MAX_BOOST = 0.1, 10.0

# Scripts without spaces give a word for each character, and are searched as phrases. Korean has
# spaces, but none before its particles.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[{_UNSPACED}]|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+(?:\+\+|#)?"
_ANALYZER = (
    tantivy.TextAnalyzerBuilder(Tokenizer.regex(_WORD))
    .filter(Filter.remove_long(256))
    .filter(Filter.lowercase())
    .filter(Filter.ascii_fold())
    .filter(Filter.stemmer("english"))
    .build()
)


def words(text: str) -> list[str]:
    return _ANALYZER.analyze(normal(text))


def is_unspaced(word: str) -> bool:
    """Whether it is a single character of such a script."""
    return len(word) == 1 and len(words(word * 2)) == 2


def normal(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def stored_boost(boost: float) -> float:
    """tantivy multiplies a score by log2(2 + this), which makes it boost / MIN_BOOST."""
    return float(2 ** (boost / MIN_BOOST) - 2)


def open_shards(folder: CrawlFolder, layout: Layout, *, create: bool) -> list[tantivy.Index]:
    shards = []
    with explained(folder):
        for path in layout.shard_paths(folder):
            if create:
                path.mkdir(parents=True, exist_ok=True)
                shards.append(tantivy.Index(_schema(layout.weights), str(path)))
            else:
                shards.append(tantivy.Index.open(str(path)))
            shards[-1].config_reader("manual")
            shards[-1].register_tokenizer("words", _ANALYZER)
    return shards


@contextlib.contextmanager
def explained(folder: CrawlFolder) -> Iterator[None]:
    """Whatever goes wrong in tantivy is a ValueError."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise damaged(folder, error) from error


def _schema(fields: Iterable[str]) -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    for name in sorted(fields):
        builder.add_text_field(name, stored=name == TEXT, tokenizer_name="words")
    for name in (ID, URL, CRAWL_ID, HOST, LANGUAGE, TEXT_DIGEST):
        stored = name in (URL, CRAWL_ID, LANGUAGE)
        builder.add_text_field(name, stored, tokenizer_name="raw", index_option="basic")
    builder.add_bytes_field(TITLE, stored=True)
    builder.add_bytes_field(FINGERPRINT, stored=True)
    builder.add_unsigned_field(STAMP, fast=True)
    builder.add_float_field(BOOST, fast=True)
    return builder.build()
