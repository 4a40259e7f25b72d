"""A Kafka cluster of one node, or one node of three."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from services.downloads import downloaded
from services.loopback import side_ports

NODES = 3


def run_kafka(port: int, directory: Path) -> NoReturn:
    _run(port, directory, 1, side_ports(directory, 1))


def run_kafka_node(node: int, port: int, directory: Path) -> NoReturn:
    """The nodes find each other through `directory`. A port opens once two of them run."""
    with (directory / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        controllers = side_ports(directory, NODES)
    (directory / str(node)).mkdir(exist_ok=True)
    _run(port, directory / str(node), node, controllers)


def _run(port: int, directory: Path, node: int, controllers: list[int]) -> NoReturn:
    java = shutil.which("java") or sys.exit("Kafka needs Java 17 or later.")
    controller = f"127.0.0.1:{controllers[node - 1]}"
    voters = (f"{number}@127.0.0.1:{side}" for number, side in enumerate(controllers, 1))
    settings = {
        "process.roles": "broker,controller",
        "node.id": node,
        "listeners": f"CLIENT://127.0.0.1:{port},CONTROLLER://{controller}",
        "listener.security.protocol.map": "CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "CLIENT",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": ",".join(voters),
        "log.dirs": directory / "data",
        "auto.create.topics.enable": "false",
        "offsets.topic.replication.factor": len(controllers),
        "offsets.topic.num.partitions": 1,
        "group.initial.rebalance.delay.ms": 500,
        "group.min.session.timeout.ms": 3000,
        "broker.session.timeout.ms": 3000,  # A restart waits this long for its former self.
        "broker.heartbeat.interval.ms": 500,
        "log.index.size.max.bytes": 1 << 18,
        "log.cleaner.dedupe.buffer.size": 1 << 22,
    }
    extra, properties = directory / "extra.properties", directory / "server.properties"
    text = "".join(f"{key}={value}\n" for key, value in settings.items())
    text += extra.read_text().replace("{controller}", controller) if extra.exists() else ""
    properties.write_text(text)
    jvm = [java, "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    jvm += ["-cp", str(downloaded("kafka") / "*")]
    if not (directory / "data" / "meta.properties").exists():
        tool = ["kafka.tools.StorageTool", "format", "-t", "Zmx1eGNyYXdsLWthZmthAA", "-c"]
        scram = directory / "scram.txt"
        logins = scram.read_text().split() if scram.exists() else []
        if subprocess.call(
            [*jvm, *tool, properties, *(f"--add-scram={login}" for login in logins)]
        ):
            sys.exit(f"Kafka could not format {directory}.")
    os.execv(java, [*jvm, "kafka.Kafka", str(properties)])
