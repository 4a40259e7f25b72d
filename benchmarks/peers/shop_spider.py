"""The shop's spider, with fluxcrawl. Usage: shop_spider.py URL OUT SETTINGS"""

import json
import sys

import fluxcrawl


def login(page):
    yield page.submit("form", {"who": "me"}, then=listing)


def listing(page):
    for link in page.css("a.product"):
        yield page.follow(link.attrib["href"], then=detail, data={"name": link.css("::text").get()})
    if more := page.css("button::attr(data-next)").get():
        yield page.follow(f"/more/{more}", method="POST", json={"page": more}, then=listing)


def detail(page):
    yield {"name": page.data["name"], "price": int(page.css("b.price::text").get())}


if __name__ == "__main__":
    fluxcrawl.crawl(sys.argv[1], out=sys.argv[2], parse=login, config=json.loads(sys.argv[3]))
