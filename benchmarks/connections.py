"""What each way to connect costs: HTTP/1.1 and HTTP/2 over TLS, and cookies that are kept."""

import json
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import certificates, nginx, report
from benchmarks.crawlers import CHECKOUT, Fluxcrawl, program
from benchmarks.features import FULL_SPEED, as_options
from benchmarks.meter import measure
from benchmarks.race import FailedRun

SIZES = (500, 2000)
PARAGRAPH = "<p>A page of ordinary length has some hundred lines like this one.</p>\n"


class Case(NamedTuple):
    name: str
    settings: Mapping[str, Any] = {}
    directives: str = ""
    """What nginx adds to each response."""
    condition: str = "$server_protocol != HTTP/1.1"
    """When nginx refuses a page, since the crawl is not doing what is to be measured."""


CASES = [
    Case("HTTP/1.1"),
    Case("HTTP/2", {"http.protocol.versions": ["h2"]}, condition="$server_protocol != HTTP/2.0"),
    Case(
        "A new cookie with each page",
        {},
        "add_header Set-Cookie n=$request_id always;",
        '$cookie_n = ""',
    ),
    Case(
        "`--cookies`, 3,000 of them", {"http.cookies.file": "cookies.txt"}, "", '$cookie_sid = ""'
    ),
]


def cpu_s(case: Case, pages: int) -> float:
    with tempfile.TemporaryDirectory(prefix="benchmark-connections-") as temporary:
        home, base = Path(temporary), f"https://127.0.0.1:{nginx.free_port()}/"
        site, seeds, out, output = (home / name for name in ("site", "seeds", "out", "output"))
        site.mkdir()
        for number in range(pages):
            (site / f"{number}.html").write_text(f"<title>{number}</title>{PARAGRAPH * 400}")
        seeds.write_text("".join(f"{base}{number}.html\n" for number in range(pages)))
        hosts = ["127.0.0.1", *(f"site{number}.test" for number in range(2999))]
        lines = (f"{host}\tFALSE\t/\tTRUE\t0\tsid\t{hash(host):x}\n" for host in hosts)
        (home / "cookies.txt").write_text("".join(lines))
        certificates.write(home, ["127.0.0.1"])
        trust = {"http.tls.ca.file": str(home / certificates.CA_FILE), "topology.workers": 1}
        crawler = Fluxcrawl(case.name, as_options({**FULL_SPEED, **trust, **case.settings}))
        directives = (
            f"ssl_certificate {home}/0.pem; ssl_certificate_key {home}/0.pem; "
            f"{case.directives} "
            f"location ~ html$ {{ if ({case.condition}) {{ return 400; }} }}"
        )
        with nginx.serve_folders({base: site}, directives=directives):
            usage = measure(crawler.command(seeds, out), cwd=home, output=output, timeout_s=300)
        exported = subprocess.check_output([*program(CHECKOUT), "export", str(out)])
        done = sum(json.loads(line)["status"] == "FETCHED" for line in exported.splitlines())
        if usage.exit_code or done != pages:
            raise FailedRun(f"{case.name}: {done} of {pages} pages\n{output.read_text()}")
        return usage.cpu_s


def table(runs: int) -> str:
    """The least CPU time of each case. The cases take turns, so that noise hits them alike."""
    times: dict[str, dict[int, list[float]]] = {case.name: {} for case in CASES}
    for pages in SIZES * runs:
        for case in CASES:
            times[case.name].setdefault(pages, []).append(cpu_s(case, pages))
    rows = [
        [name, *(f"{min(by_size[pages]):.2f}" for pages in SIZES)]
        for name, by_size in times.items()
    ]
    return report.markdown(["Over TLS", *(f"CPU s, {pages:,} pages" for pages in SIZES)], rows)
