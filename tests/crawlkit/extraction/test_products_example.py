import csv
import shlex
import shutil

from tests.command import FAST, ROOT, fluxcrawl
from tests.web import Reply, page

EXAMPLE = ROOT / "configs/examples/products.yaml"


def product(sku, name, price, *tags):
    marks = "".join(f'<i class="tag">{tag}</i>' for tag in tags)
    title = f'<h2><a href="../p/{sku}">{name}</a></h2>'
    return f'<div class="product" data-sku="{sku}">{title}<b class="price">{price}</b>{marks}</div>'


def test_the_commands_in_its_comment_give_a_csv_file(web, tmp_path):
    kettle = product("K1", "Kettle, steel", "€ 19.90", "new", "red")
    older = product("T2", "Théière", "Sold out").encode("latin-1")
    shop = web.site(
        {
            "/catalogue/": page("more", body=kettle),
            "/catalogue/more": Reply(older, content_type="text/html; charset=iso-8859-1"),
            "/p/K1": page(body=kettle),
        }
    )
    shutil.copy(EXAMPLE, tmp_path)
    text = EXAMPLE.read_text().replace("https://shop.example/", shop.url())
    commands = [
        shlex.split(line)[2:] for line in text.split("\n") if line.startswith("#   fluxcrawl ")
    ]
    inspect, crawl, export = commands
    assert "Extractor products: 1 record" in fluxcrawl(*inspect, *FAST, cwd=tmp_path).stdout
    fluxcrawl(*crawl, *FAST, "-c", "topology.workers=1", cwd=tmp_path)
    fluxcrawl(*export, cwd=tmp_path)

    with (tmp_path / "products.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["url", "name", "link", "sku", "price", "tags"]
    assert sorted(rows) == [
        [shop.url("/catalogue/"), "Kettle, steel", shop.url("/p/K1"), "K1", "19.90", "new|red"],
        [shop.url("/catalogue/more"), "Théière", shop.url("/p/T2"), "T2", "", ""],
    ]
