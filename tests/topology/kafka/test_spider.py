"""The manual's spider on two workers."""

import random
import signal

import fluxcrawl
from tests.command import Running, settings
from tests.gate import Gate
from tests.shop import Shop, spider_for


def start(cluster, tmp_path, *seeds):
    flags = "--parse", "shop.py:login", "--flux", cluster.flux, *settings(cluster.config)
    return Running("crawl", *seeds, *flags, "-c", "topology.workers=1", cwd=tmp_path)


def records(cluster):
    return sorted((row["name"], row["price"]) for row in fluxcrawl.open(cluster.out).records())


def test_three_kills_lose_and_repeat_no_product(web, cluster, tmp_path):
    shop, chance = Shop(web, 5000), random.Random(3)
    gate, seed = Gate(shop.site), shop.site.url("/login")
    (tmp_path / "shop.py").write_text(spider_for(seed, {}))
    workers = [start(cluster, tmp_path, seed) for _ in range(2)]

    try:
        for victim in (0, 1, 0):
            gate.advance(chance.randint(1, 1500))
            workers[victim].signal_group(signal.SIGKILL)
            workers[victim].finish(expect=-signal.SIGKILL)
            workers[victim] = start(cluster, tmp_path, seed)
        gate.open()
        for worker in workers:
            worker.finish()
    finally:
        for worker in workers:
            worker.__exit__()

    assert records(cluster) == shop.records


def test_a_corrected_function_reads_the_stored_responses(web, cluster, tmp_path):
    shop = Shop(web, 6)
    spider = spider_for(seed := shop.site.url("/login"), {})
    faulty = spider.replace('"name": link', '"nam": link').replace('yield page.follow("', "#")
    (tmp_path / "shop.py").write_text(faulty)
    with start(cluster, tmp_path, seed) as worker:
        assert " in detail: KeyError: 'name'" in worker.finish()

    (tmp_path / "shop.py").write_text(spider)
    with start(cluster, tmp_path, seed) as worker:
        worker.finish()

    assert records(cluster) == shop.records
    assert shop.site.repeats() == {"/login": 2}  # The form, and its POST.
