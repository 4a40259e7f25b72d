"""Tuned Scrapy on many hosts: it obeys robots.txt, keeps a delay and verifies certificates.

Usage: polite_scrapy.py SEEDS OUT DELAY_S CA_FILE QUEUE_CLASS
"""

import os
import sys
from pathlib import Path

from scrapy.crawler import CrawlerProcess
from tuned_scrapy import SETTINGS, TunedSpider

# More of "Broad Crawls": enough requests at once to keep a core busy, and breadth first.
BROAD = {
    "CONCURRENT_REQUESTS": 400,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
    "DEPTH_PRIORITY": 1,
    "DOWNLOAD_DELAY_JITTER": 0,
    "DOWNLOAD_VERIFY_CERTIFICATES": True,
    "ROBOTSTXT_OBEY": True,
    "SCHEDULER_MEMORY_QUEUE": "scrapy.squeues.FifoMemoryQueue",
}


def main(seeds: str, out: str, delay_s: str, ca_file: str, queue_class: str) -> None:
    os.environ["SSL_CERT_FILE"] = ca_file
    given = {
        "DOWNLOAD_DELAY": float(delay_s),
        "FEEDS": {Path(out): {"format": "jsonlines"}},
        "SCHEDULER_PRIORITY_QUEUE": f"scrapy.pqueues.{queue_class}",
    }
    process = CrawlerProcess(SETTINGS | BROAD | given)
    process.crawl(TunedSpider, seeds=Path(seeds).read_text().split())
    process.start()


if __name__ == "__main__":
    main(*sys.argv[1:])
