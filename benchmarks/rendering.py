"""What a page costs in Chromium, with and without an action that loads the rest of its list."""

import json
import subprocess
import tempfile
from pathlib import Path

from benchmarks import nginx, report
from benchmarks.crawlers import CHECKOUT, Fluxcrawl, program
from benchmarks.features import FULL_SPEED, as_options
from benchmarks.meter import measure
from benchmarks.race import FailedRun

SIZES = (2, 8)
PARTS, ITEMS_A_PART = 5, 10
PAGE = f"""<title>List</title><ul id=list></ul><button id=more>More</button><script>
let part = 0;
more.onclick = async () => {{
  list.insertAdjacentHTML("beforeend", await (await fetch(`${{part}}.txt`)).text());
  if (++part == {PARTS}) more.remove();
}};
more.onclick();
</script>"""
# Each with its actions, and the number of items that a page must then have.
CASES = {
    "Rendered": ([], ITEMS_A_PART),
    "Rendered, with four clicks": ([{"click": "#more"}], PARTS * ITEMS_A_PART),
}


def cpu_s(name: str, pages: int) -> float:
    actions, items = CASES[name]
    with tempfile.TemporaryDirectory(prefix="benchmark-rendering-") as temporary:
        home, base = Path(temporary), f"http://127.0.0.1:{nginx.free_port()}/"
        site, seeds, out, output = (home / name for name in ("site", "seeds", "out", "output"))
        site.mkdir()
        for number in range(pages):
            (site / f"{number}.html").write_text(PAGE)
        for part in range(PARTS):
            (site / f"{part}.txt").write_text("<li>item</li>" * ITEMS_A_PART)
        seeds.write_text("".join(f"{base}{number}.html\n" for number in range(pages)))
        settings = {"render.mode": "all", "render.actions": actions, "render.quiet.secs": 0.2}
        crawler = Fluxcrawl(name, as_options({**FULL_SPEED, **settings, "topology.workers": 1}))
        with nginx.serve_folders({base: site}):
            usage = measure(crawler.command(seeds, out), cwd=home, output=output, timeout_s=300)
        exported = subprocess.check_output([*program(CHECKOUT), "export", str(out)])
        texts = [json.loads(line)["text"] or "" for line in exported.splitlines()]
        whole = sum(text.count("item") == items for text in texts)
        if usage.exit_code or whole != pages:
            raise FailedRun(f"{name}: {whole} of {pages} pages\n{output.read_text()}")
        return usage.cpu_s


def table(runs: int) -> str:
    """The least CPU time of each case."""
    rows = [
        [name, *(f"{min(cpu_s(name, pages) for _ in range(runs)):.2f}" for pages in SIZES)]
        for name in CASES
    ]
    return report.markdown(["In Chromium", *(f"CPU s, {pages} pages" for pages in SIZES)], rows)
