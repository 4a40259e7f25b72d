"""The commands of docs/tutorial.md run, and give what it says."""

import contextlib
import csv
import json
import os
import re
import shlex
import signal
import subprocess
import sys

from tests.command import FLUXCRAWL, ROOT, free_port

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()


def test_the_tutorial(tmp_path):
    ports = {usual: str(free_port()) for usual in ("8000", "8080", "9470")}
    text = re.sub("|".join(ports), lambda usual: ports[usual[0]], TUTORIAL)
    for content, name in re.findall(r"(?s)```(?:yaml|python)\n(# (\S+)\n.*?)```", text):
        (tmp_path / name).write_text(content)
    (tmp_path / "scripts").symlink_to(ROOT / "scripts")
    site, *steps = re.findall(r"(?s)```sh\n(.*?)```", text)
    script = f"""
        set -e -o pipefail
        fluxcrawl() {{ {shlex.join(FLUXCRAWL)} "$@"; }}
        python() {{ {shlex.quote(sys.executable)} "$@"; }}
        {site}
        curl -s --retry 20 --retry-connrefused --retry-delay 1 http://127.0.0.1:{ports["8000"]}/
        export FLUXCRAWL_API_KEY=the-key-of-the-operator
        {"".join(steps)}
        api() {{
            curl -sf -H "Authorization: Bearer $FLUXCRAWL_API_KEY" "$@" \
                http://127.0.0.1:{ports["8080"]}/api/v1/jobs
        }}
        api -H "Content-Type: application/yaml" \
            -d '{{seeds: ["http://127.0.0.1:{ports["8000"]}/"], limits: {{depth: 0}}}}'
        while api -o jobs.json && grep -q '"state":"running"' jobs.json; do sleep 0.2; done
    """
    log = tmp_path / "log"
    with log.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-c", script],
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        assert shell.wait(150) == 0, log.read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)

    assert (log.read_text().count(",FETCHED,"), log.read_text().count(",ERROR,")) == (6, 2)
    with (tmp_path / "birds.csv").open(encoding="utf-8-sig") as file:
        facts = {row["name"]: row["fact"] for row in csv.DictReader(file)}
    assert len(facts) == 5
    assert facts["Wren"] == "The wren has the loudest song for its size."
    assert len((tmp_path / "words.txt").read_text().splitlines()) == 6
    [job] = json.loads((tmp_path / "jobs.json").read_text())["items"]
    assert (job["state"], job["counts"]["fetched"]) == ("finished", 1)
