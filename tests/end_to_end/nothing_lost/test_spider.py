"""The manual's spider gives each product once, however it is killed."""

import random
import subprocess
import sys

from tests.gate import Gate
from tests.shop import Shop, spider_for


def test_three_kills_and_an_ended_session_lose_and_repeat_no_product(web, tmp_path):
    shop, chance = Shop(web, 5000), random.Random(3)
    gate = Gate(shop.site)
    fast = {"fetcher.server.delay": 0, "fetcher.threads.per.queue": 4}
    (tmp_path / "shop.py").write_text(spider_for(shop.site.url("/login"), fast))
    command = [sys.executable, "shop.py"]

    for _ in range(3):
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as program:
            gate.advance(chance.randint(1, 1500))
            program.kill()
            program.communicate()  # The pipe ends when its last process has gone.
    shop.sessions.clear()
    gate.open()
    printed = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()

    assert sorted(printed) == sorted(f"{name} {price}" for name, price in shop.records)
    assert len(shop.sessions) == 1
