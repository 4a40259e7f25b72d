"""A field's `type`, with values as shops and papers write them."""

import json
from datetime import date
from decimal import Decimal

import pytest

from crawlkit.extraction.record_values import restored
from tests.crawlkit.extraction.test_extractors import extract


def converted(kind, text, language="", more="", rest=""):
    source = f"<html lang='{language}'><b>{text}</b><p>{rest}"
    document = extract(f"{{fields: {{v: {{css: b, type: {kind}, {more}}}}}}}", source)
    [record] = map(restored, document.records["it"])
    expected = [("it", "v", 1, " ".join(text.split()))] if record["v"] is None else None
    assert (document.extraction and document.extraction.unconverted) == expected
    return record["v"]


@pytest.mark.parametrize("language", ["", "en", "de"])
def test_a_number_with_one_reading_has_it_in_any_language(language):
    expected = {
        **dict.fromkeys(["1.299,00 €", "$1,299.00", "1 299,00", "1\u202f299,00\xa0€"], "1299.00"),
        **dict.fromkeys(["CHF 1'299.\u2013", "Fr. 1\u2019299.00", "ab 1.299,- €"], "1299.00"),
        **dict.fromkeys(["-5.50", "\u22125,50 €", "-$5.50", "$-5.50", "CHF -5.50"], "-5.50"),
        "Balance: -5": "-5",
        "- 5 €": "-5",
        "+3,5 %": "3.5",
        "0,125": "0.125",
        "$.99": "0.99",
        "1234.567": "1234.567",
        "1.234.567": "1234567",
        "₹12,34,567.50": "1234567.50",
        "Rs.499": "499",
        "In stock (22 available)": "22",
        "12 m²": "12",
        "5 kg": "5",
        "\u0661\u0662\u066b\u0665": "12.5",
        "Only 19.90.": "19.90",
        "1 234,567": "1234.567",
        "0": "0",
    }
    assert {text: str(converted("decimal", text, language)) for text in expected} == expected


@pytest.mark.parametrize(
    "text",
    [
        *("Sold out", "10-20", "was 19.90 now 15.90", "1.2k", "3 million", "1,5 Mio. €", "£5 m"),
        *("1.2.3", "12,34.5", "1½", "($5.00)", "(12)", "5,00-", "SKU-19", "Kettle - 19.90", "1e3"),
        *("19 90", "19€90", "1.2万", "2026-03-01"),
    ],
)
def test_what_is_not_one_plain_number_is_null_and_counted(text):
    assert converted("decimal", text, "en") is None
    assert converted("integer", text, "en") is None


@pytest.mark.parametrize(
    ("text", "language", "decimal", "integer"),
    [
        ("1,299", "en", "1299", 1299),
        ("1,299", "de-DE", "1.299", None),
        ("1.299", "de", "1299", 1299),
        ("1.000", "en", "1.000", None),
        ("1,299", "es-MX", "1299", 1299),
        ("1,299", "fr", "1.299", None),
        ("1.299", "fr", "None", 1299),
        ("1,299", "de-CH", "None", 1299),
        ("1,299", "", "None", 1299),
        ("1,299.00", "", "1299.00", 1299),
        ("19.90", "en", "19.90", None),
    ],
)
def test_the_language_decides_three_digits_after_a_sign(text, language, decimal, integer):
    assert str(converted("decimal", text, language)) == decimal
    assert repr(converted("integer", text, language)) == repr(integer)


def test_the_pages_prices_stand_in_for_a_language_or_put_it_in_doubt():
    assert converted("decimal", "1.299 €", rest="Versand 4,90 €") == 1299
    assert converted("decimal", "1.299 €", "en", rest="Versand 4,90 €") is None
    assert converted("decimal", "1.299 €", "en", "language: de", "Versand 4,90 €") == 1299


def test_json_and_attributes_are_not_read_by_the_language_alone():
    data = json.dumps({"number": 1.299, "text": "1.299", "count": 0, "sold": False})
    source = f"<html lang=de><i title=1.299></i><script type=application/ld+json>{data}</script>"
    fields = """number: {json: number, type: decimal}, text: {json: text, type: decimal},
        title: {css: 'i::attr(title)', type: decimal}, count: {json: count, type: integer},
        sold: {json: sold, type: boolean}, plain: {json: number}"""
    [record] = extract(f"{{fields: {{{fields}}}}}", source).records["it"]
    expected = {"number": Decimal("1.299"), "text": None, "title": None, "count": 0, "sold": False}
    assert repr(restored(record)) == repr(expected | {"plain": "1.299"})


@pytest.mark.parametrize(
    ("text", "language", "day"),
    [
        ("2026-03-05T23:30:00+01:00", "", 5),
        ("Donnerstag, 5. März 2026, 14:30", "de", 5),
        ("14:30, March 5th, 2026", "en", 5),
        ("le 1er mars 2026", "fr", 1),
        ("2026年3月5日", "ja", 5),
        ("05.03.2026", "en", 5),
        ("05/03/2026", "en-GB", 5),
        ("03/05/2026", "en-US", 5),
        ("13/03/2026", "", 13),
        ("03/05/2026", "en", None),
        ("03.05.2026", "en-US", None),
        ("3 to 5 March 2026", "en", None),
        ("March 3, 2026 to March 5, 2026", "en", None),
        ("30 February 2026", "en", None),
        ("05/03/26", "de", None),
        ("yesterday", "en", None),
    ],
)
def test_dates(text, language, day):
    assert converted("date", text, language) == (day and date(2026, 3, day))


def test_booleans():
    found = [converted("boolean", text) for text in ("Yes", "nein", "0", "✓", "maybe")]
    assert found == [True, False, False, True, None]


def test_a_list_keeps_the_place_of_what_does_not_convert():
    document = extract(
        "{fields: {v: {css: b, type: integer, many: true}}}", "<b>1</b><b>?</b><b>3</b><b>x</b>"
    )
    assert document.records["it"] == [{"v": [1, None, 3, None]}]
    assert document.extraction.unconverted == [("it", "v", 2, "?")]
