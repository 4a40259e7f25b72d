"""No cell of a table of seeds costs its row."""

import pytest

from crawlkit.seeds.files import seed_lines
from crawlkit.seeds.lines import parse_seed
from fluxcrawl.service.jobs.submitted_seeds import SeedFile, SeedReader
from topology.settings import ConfigError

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


@pytest.mark.parametrize("name", ["seeds.csv", "seeds.txt"])
@pytest.mark.parametrize(
    ("table", "urls"),
    [
        (f"{A},Title\n{B},Other\n", [A, B]),
        (f"{A},2027/01/02\n{B}x,text/html\n", [A, f"{B}x"]),
        (f"{A}x,Title,2027/01/02\n", [f"{A}x"]),
        (f"{A}x,Title\n{B}y,Other\n", [f"{A}x", f"{B}y"]),
        (f"{A}x,Über\n\n# Old\n{B}?id=2,other\n", [f"{A}x", f"{B}?id=2"]),
        (f"{A}x,7\n{B}y,two words\n", [f"{A}x", f"{B}y"]),
        (f"{A}x.html,news\n{B}y,\n", [f"{A}x.html", f"{B}y"]),
        (f"{A};Hello, big, world\n{B}?a=1,2;Two\n", [A, f"{B}?a=1,2"]),
        (f'"{A}?a=1,2","A, ""B"""\n"{B}",c\n', [f"{A}?a=1,2", B]),
        (f'{A},"Two\nlines",1\n{B},Second,2\n', [A, B]),
        (f"1,{A},First\n2,{B},Second\n", [A, B]),
        (f"First|{A}\nSecond|{B}\n", [A, B]),
        (f"{A}?a=1,2\tHello, world\n{B}\tSecond\n", [f"{A}?a=1,2", B]),
        (f"First\t{A}\nSecond\t{B}\n", [A, B]),
        ("http://a.test;1\nhttp://b.test;2\n", [A, B]),
        (f"{A}\n{B},Title\n{B}x,Two words\n", [A, B, f"{B}x"]),
        (f"{A},Title\n{B}\n", [A, B]),
    ],
)
def test_a_table_needs_no_header(tmp_path, name, table, urls):
    (file := tmp_path / name).write_text(table, "utf-8")

    assert [parse_seed(line).url for _, line in seed_lines(str(file))] == urls


@pytest.mark.parametrize(
    "path",
    [
        "maps/@52.5,13.4,12z",
        "wiki/Washington,_D.C.",
        "news/7,114883,2938,title.html",
        "article/0,,1234,00.html",
        "?fields=Name,Title",
        "?dir=/,x",
        "image/w_100,h_50/a.jpg",
        ";jsessionid=A1",
        "tags/red,green",
    ],
)
def test_a_url_keeps_its_own_commas(tmp_path, path):
    for name, urls in ("a.txt", [A + path, B + path]), ("a.csv", [A + path, B, B + path]):
        (file := tmp_path / name).write_text("\n".join(urls))

        assert [line for _, line in seed_lines(str(file))] == urls


def test_a_single_line_is_no_table_just_because_a_name_follows_its_comma(tmp_path):
    (file := tmp_path / "seeds.txt").write_text(url := f"{A}wiki/Paris,Texas")

    assert [line for _, line in seed_lines(str(file))] == [url]


def test_a_row_whose_url_may_have_been_cut_is_refused(tmp_path):
    (file := tmp_path / "seeds").write_text(f"{A}?a=1,2,First\n{A},Second\n{B},Third\n")

    (_, cut), *others = seed_lines(str(file))

    assert [parse_seed(line).url for _, line in others] == [A, B]
    with pytest.raises(ConfigError, match="no column heading"):
        parse_seed(cut)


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
        (f"{A}x/,y/\n{B}\n{A}@1,2 k=v\n", [f"{A}x/,y/", B, f"{A}@1,2 k=v"]),
        (f'{A}@1,2\tk=["a","b"]\n', [f'{A}@1,2\tk=["a","b"]']),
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
