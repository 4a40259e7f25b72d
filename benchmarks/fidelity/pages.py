"""The pages that are checked, and how two texts are compared."""

import gzip
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.modern import SOURCE
from benchmarks.prerequisites import SetupError

URL = "https://site.example/folder/page"
CONTENT_TYPE = "text/html; charset=utf-8"

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")


def pages(wcxb: Path, every: int = 1) -> Iterator[tuple[str, bytes]]:
    """The name and the HTML of one in `every` page."""
    files = sorted((wcxb / "dev" / "html").glob("*.html.gz"))[::every]
    if not files:
        raise SetupError(f"{wcxb} has no pages in dev/html. Give the folder of a copy of {SOURCE}.")
    for file in files:
        yield file.name.partition(".")[0], gzip.decompress(file.read_bytes())


def words(text: str) -> Counter[str]:
    """In one case, since style sheets change that."""
    return Counter(_WORD.findall(re.sub("[\xad\u200b\u2060\ufeff]", "", text).casefold()))
