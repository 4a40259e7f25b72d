"""The shop's spider, with tuned Scrapy. Usage: shop_scrapy.py URL OUT"""

import sys

from scrapy import FormRequest, Spider
from scrapy.crawler import CrawlerProcess
from scrapy.http import JsonRequest
from tuned_scrapy import SETTINGS


class ShopSpider(Spider):
    name = "shop"

    def parse(self, response):
        yield FormRequest.from_response(response, formdata={"who": "me"}, callback=self.listing)

    def listing(self, response):
        for link in response.css("a.product"):
            name = link.css("::text").get()
            yield response.follow(link.attrib["href"], self.detail, cb_kwargs={"name": name})
        if more := response.css("button::attr(data-next)").get():
            url = response.urljoin(f"/more/{more}")
            yield JsonRequest(url, data={"page": more}, callback=self.listing)

    def detail(self, response, name):
        yield {"name": name, "price": int(response.css("b.price::text").get())}


if __name__ == "__main__":
    feeds = {sys.argv[2]: {"format": "jsonlines"}}
    process = CrawlerProcess(SETTINGS | {"COOKIES_ENABLED": True, "FEEDS": feeds})
    process.crawl(ShopSpider, start_urls=[sys.argv[1]])
    process.start()
