"""No cell of a table of seeds costs its row."""

import pytest

from crawlkit.seeds.files import seed_lines
from crawlkit.seeds.lines import parse_seed
from fluxcrawl.service.jobs.submitted_seeds import SeedFile, SeedReader

A, B = "http://a.test/", "http://b.test/"


@pytest.mark.parametrize(
    "table",
    [
        f"Name,URL\n#1 Plumbing,{A}\n# 2 Roofing,{B}\n",
        f'Name;URL\nPlumbing;{A}\n"#roofs";{B}\n',
        f"#,URL,Name\n1,{A},Plumbing\n2,{B},Roofing\n",
        f"Seed list\n#\tURL\n1\t{A}\n2\t{B}\n",
        f"#id,Website\n1,{A}\n2,{B}\n",
        f"# Shops, links\nName,URL\n#note,links\na,{A}\n# Closed,http://c.test/\nb,{B}\n",
        f"URL,Name\n#http://c.test/,c\n{A},a\n# http://d.test/,d\n{B},b\n",
        f"# Shops, links\n{A}\n#a,http://c.test/\n{B}\n",
        f"Campaign,URL\nsep=news,{A}\nutm_source=news,{B}\n",
        f"URL,Campaign\n{A},utm_source=news\n{B},utm_source=café\n",
        f"URL,Tracking (key=value)\n{A},utm_source=news\n{B},none\n",
        f"Page,Title\n{A},First\n{B},Second\n",
        f"Titel;Seite;Rang\n\nErste;{A};1\nZweite;{B};2\n",
        f'Page,Title,Rank\n{A},"Two\nlines",1\n{B},Second,2\n',
        f"Page\tTitle\n{A}\tFirst\n{B}\tSecond\n",
        f"Links,\nName,Web address\na,{A}\nb,{B}\n",
    ],
)
def test_every_row_with_a_url_is_a_seed(tmp_path, table):
    (file := tmp_path / "seeds.csv").write_bytes(table.encode("cp1252"))

    assert [parse_seed(line).url for _, line in seed_lines(str(file))] == [A, B]


@pytest.mark.parametrize("row", ["Link Ltd,www.link.test", "Website,", "Seed Bank,unknown"])
def test_a_first_row_without_a_url_is_not_taken_for_the_header(tmp_path, row):
    (file := tmp_path / "seeds.csv").write_text(f"Name,URL\n{row}\na,{A}\n")

    [(bad_number, _), (_, line)] = seed_lines(str(file))

    assert (bad_number, parse_seed(line).url) == (2, A)


@pytest.mark.parametrize(
    ("text", "seeds"),
    [
        (f"{A},{B}\n{A}x; {B}x\tk=v\n", [A, B, f"{A}x\tk=v", f"{B}x\tk=v"]),
        (f"{A}?from={A}x,{B}\n", [f"{A}?from={A}x,{B}"]),
        (f"Shops, March\n{A}?a=1,2\n", ["Shops, March", f"{A}?a=1,2"]),
        (f"a.test/x,1\n{A}?a=1,2\nlast\n", ["a.test/x,1", f"{A}?a=1,2", "last"]),
        ("one\ntwo\n", ["one", "two"]),
    ],
)
def test_a_list_is_split_only_between_whole_urls(tmp_path, text, seeds):
    (file := tmp_path / "seeds.txt").write_text(text)

    assert [line for _, line in seed_lines(str(file))] == seeds


def test_a_cell_that_a_client_may_not_set_is_ordinary_text():
    def refusal(metadata):
        return None if metadata.keys() <= {"max.depth"} else "needs the operator's key"

    reader = SeedReader(10, ["http"], refusal)
    reader.take_file(SeedFile(f"URL,Note\n{A},utm_source=news\n{B},max.depth=2\n".encode()))

    assert (list(reader.seeds()), reader.faults) == ([(A, {}), (B, {"max.depth": ["2"]})], [])
