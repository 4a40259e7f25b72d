"""A network namespace with only loopback, since the pages we crawl link to outside hosts."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence

from benchmarks.prerequisites import SetupError, system_program


def is_isolated() -> bool:
    """Whether loopback is up, and no other interface is."""
    ip = system_program("ip", package="iproute2")
    links = json.loads(subprocess.check_output([ip, "-json", "link", "show"]))
    return [link["ifname"] for link in links if "UP" in link["flags"]] == ["lo"]


def isolated(command: Sequence[str]) -> list[str]:
    """Wrap a command so that it runs in a namespace of its own, under the same process id."""
    ip = system_program("ip", package="iproute2")
    wrapper = [system_program("unshare", package="util-linux"), "--net"]
    if os.geteuid() != 0:
        wrapper.append("--map-root-user")
    wrapper += ["sh", "-c", f'{shlex.quote(ip)} link set lo up && exec "$@"', "sh"]

    trial = subprocess.run([*wrapper, "true"], capture_output=True, text=True, check=False)
    if trial.returncode != 0:
        raise SetupError(
            f"Cannot make a network namespace ({trial.stderr.strip()}). Without one a crawler "
            "could follow links to outside hosts. Run as root, allow unprivileged user "
            "namespaces, or use a container that has no network."
        )
    return [*wrapper, *command]


def enter() -> None:
    """Start this program again inside a namespace, unless it is isolated already."""
    if not is_isolated():
        command = isolated([sys.executable, *sys.orig_argv[1:]])
        os.execv(command[0], command)
