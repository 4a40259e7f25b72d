"""How pages are kept in tantivy, and how text becomes words."""

import contextlib
import functools
import os
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import tantivy
from tantivy import Filter, Tokenizer

from crawlkit.parsing.words import WordSpacer, respelled
from crawlstore.folder import CrawlFolder
from crawlstore.search.layout import IndexLayout, damaged
from crawlstore.search.settings import TEXT

# Our own fields start with a capital, which those of scorers cannot.
ID, URL, TITLE, CRAWL_ID, HOST, LANGUAGE = "Id", "Url", "Title", "CrawlId", "Host", "Language"
TEXT_DIGEST, FINGERPRINT, VERSION_HASH, BOOST = "TextDigest", "Fingerprint", "Stamp", "Boost"
GROUP, IS_ORIGINAL, SHOWN_TEXT = "Group", "IsOriginal", "ShownText"
MIN_BOOST, MAX_BOOST = 0.1, 10.0

# Scripts without spaces give a word for each character, and are searched as phrases. Korean has
# spaces, but none before its particles.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[{_UNSPACED}]|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+(?:\+\+|#)?"
# These keep a # or ++ that ends a word, as in C# and C++, and turn any other into a space.
_STRAY_SHARP = re.compile(rb"#(?<![^ #+]#)")
_PLUSES = re.compile(rb"\+(?:(?<=[^ #+]\+)(\+))?")
_nfkc = functools.partial(unicodedata.normalize, "NFKC")


def _analyzer(tokenizer: Tokenizer) -> tantivy.TextAnalyzer:
    return (
        tantivy.TextAnalyzerBuilder(tokenizer)
        .filter(Filter.remove_long(256))
        .filter(Filter.lowercase())
        .filter(Filter.ascii_fold())
        .filter(Filter.stemmer("english"))
        .build()
    )


# Queries and snippets are split by the pattern. That would be half of the cost of indexing, so a
# writer is given text that is `spaced` already, and finds the same words by splitting at spaces.
_ANALYZER = _analyzer(Tokenizer.regex(_WORD))
_SPACED_ANALYZER = _analyzer(Tokenizer.whitespace())
_SPACER = WordSpacer(_ANALYZER.analyze, keep="#+")


def words(text: str) -> list[str]:
    return _ANALYZER.analyze(normal(text))


def spaced(text: str) -> str:
    """The words of a `normal` text with only spaces between them."""
    data = _SPACER.spaced(text)
    if b"#" in data:
        data = _STRAY_SHARP.sub(b" ", data).replace(b"#", b"# ")
    if b"+" in data:
        data = _PLUSES.sub(lambda match: b"++ " if match[1] else b" ", data)
    return data.decode()


def is_unspaced(word: str) -> bool:
    """Whether it is a single character of such a script."""
    return len(word) == 1 and len(words(word * 2)) == 2


def normal(text: str) -> str:
    # A single … would have the whole text taken apart and put together again, so such go first.
    return _nfkc(respelled(text, _nfkc))


def stored_boost(boost: float) -> float:
    """The value to store for a boost. tantivy multiplies a score by log2(2 + that value).

    The factor then is boost / MIN_BOOST.
    """
    return float(2 ** (boost / MIN_BOOST) - 2)


def open_shards(folder: CrawlFolder, layout: IndexLayout, *, create: bool) -> list[tantivy.Index]:
    shards = []
    with explained(folder):
        for path in layout.shard_paths(folder):
            if create:
                path.mkdir(parents=True, exist_ok=True)
                shard = tantivy.Index(_schema(layout), str(path))
                shard.config_reader("manual")
            else:
                shard = _open(path) if _can_lock(path) else _open_read_only(path)
            shard.register_tokenizer("words", _SPACED_ANALYZER if create else _ANALYZER)
            shards.append(shard)
    return shards


def _open(path: Path) -> tantivy.Index:
    shard = tantivy.Index.open(str(path))
    shard.config_reader("manual")
    return shard


def _can_lock(path: Path) -> bool:
    """Whether we may write the lock file, which tantivy opens even to read a shard."""
    lock = path / ".tantivy-meta.lock"
    return os.access(lock if lock.exists() else path, os.W_OK)


def _open_read_only(path: Path) -> tantivy.Index:
    """Open a shard through a temporary folder of links, which it no longer needs once open."""
    meta = path / "meta.json"
    while True:
        with tempfile.TemporaryDirectory() as name:
            copied = Path(shutil.copyfile(meta, Path(name, meta.name)))
            for file in path.absolute().iterdir():
                if file.name != meta.name and not file.name.startswith("."):
                    Path(name, file.name).symlink_to(file)
            try:
                return _open(Path(name))
            except ValueError:
                # Without the lock, a writer may have merged segments away meanwhile.
                if copied.read_bytes() == meta.read_bytes():
                    raise


@contextlib.contextmanager
def explained(folder: CrawlFolder) -> Iterator[None]:
    """Turn tantivy's errors, which are all ValueErrors, into `StoreError`."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise damaged(folder, error) from error


def _schema(layout: IndexLayout) -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    for name in sorted(layout.weights):
        stored = name == TEXT and not layout.has_shown_text
        builder.add_text_field(name, stored, tokenizer_name="words")
    for name in (ID, URL, CRAWL_ID, HOST, LANGUAGE, TEXT_DIGEST):
        stored = name in (URL, CRAWL_ID, LANGUAGE)
        builder.add_text_field(name, stored, tokenizer_name="raw", index_option="basic")
    builder.add_bytes_field(TITLE, stored=True)
    builder.add_bytes_field(FINGERPRINT, stored=True)
    builder.add_unsigned_field(VERSION_HASH, fast=True)
    builder.add_float_field(BOOST, fast=True)
    if layout.has_groups:
        builder.add_unsigned_field(GROUP, fast=True)
        builder.add_boolean_field(IS_ORIGINAL, fast=True)
    if layout.has_shown_text:
        builder.add_bytes_field(SHOWN_TEXT, stored=True)
    return builder.build()
