"""Seeds that stand for more seeds. They are fetched like any URL, under the job's own settings."""

from crawlkit.discovery.seed_lists import IS_SEED_LIST
from crawlkit.metadata import DEPTH, IS_SITEMAP
from crawlkit.seeds.lines import Seed


def seed_list(url: str) -> Seed:
    """Each line of the page at `url` is a seed, on whichever host."""
    return Seed(url, {IS_SITEMAP: ["true"], IS_SEED_LIST: ["true"]})


def sitemap(url: str) -> Seed:
    """Its entries have depth 0, and must be in the job's scope as seen from `url`."""
    return Seed(url, {IS_SITEMAP: ["true"], DEPTH: ["-1"], "sitemap.discovery": ["false"]})
