"""Tuned Scrapy that also keeps each page's main text. Usage: trafilatura_scrapy.py SEEDS OUT"""

import sys
from pathlib import Path

import trafilatura
from scrapy.http import HtmlResponse
from tuned_scrapy import TunedSpider, main


class MainTextSpider(TunedSpider):
    def record(self, response: HtmlResponse) -> dict[str, str]:
        # It is given Scrapy's tree, which it copies, so that the page is parsed only once.
        main_text = trafilatura.extract(response.selector.root, include_comments=False)
        return super().record(response) | {"main_text": main_text or ""}


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), MainTextSpider)
