"""The index is written with the same words that queries and snippets are split into."""

import unicodedata

from hypothesis import example, given
from hypothesis import strategies as st

from crawlstore.search import schema

AWKWARD = "ac+#_ -.\n\x0bé…™ﬁ—東京ーภาษา한हिन्दी\u0301\u00ad"
TEXTS = st.text(AWKWARD) | st.text()


@given(TEXTS)
@example("C++ and C#, a+b, c+++, x++y, #1, a#++, a++#, 東# ++")
@example("".join(map(chr, range(0x4E00, 0x4E40))) + "word—word")
def test_spaced_text_has_the_words_of_the_text(text):
    spaced = schema.spaced(schema.normal(text))

    assert schema._SPACED_ANALYZER.analyze(spaced) == schema.words(text)


@given(TEXTS)
def test_normal_text_is_nfkc(text):
    assert schema.normal(text) == unicodedata.normalize("NFKC", text)
