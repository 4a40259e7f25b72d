"""The stores that need a large JVM."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import NoReturn
from xml.sax.saxutils import escape

from services.downloads import downloaded
from services.loopback import side_ports
from services.stores import become_nobody

_SMALL_JVM = ["-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
_INTERNALS = """
    java.base/java.io java.base/java.lang java.base/java.lang.module java.base/java.lang.reflect
    java.base/java.math java.base/java.net java.base/java.nio java.base/java.util
    java.base/java.util.concurrent java.base/java.util.concurrent.atomic
    java.base/jdk.internal.loader java.base/jdk.internal.math java.base/jdk.internal.misc
    java.base/jdk.internal.module java.base/jdk.internal.ref java.base/jdk.internal.reflect
    java.base/jdk.internal.util.jar java.base/sun.nio.ch java.rmi/sun.rmi.registry
    java.rmi/sun.rmi.server java.management.rmi/com.sun.jmx.remote.internal.rmi
    jdk.management/com.sun.management.internal
"""


def _java(server: str) -> list[str]:
    java = shutil.which("java") or sys.exit(f"{server} needs Java 17.")
    return [
        java,
        *_SMALL_JVM,
        *(f"--add-opens={package}=ALL-UNNAMED" for package in _INTERNALS.split()),
    ]


def run_opensearch(port: int, directory: Path) -> NoReturn:
    environment = downloaded("opensearch")
    home, directory = environment / "libexec" / "opensearch", directory / "node"
    (home / "plugins").mkdir(exist_ok=True)
    directory.mkdir(exist_ok=True)
    if os.geteuid() == 0:
        become_nobody(directory, "OpenSearch")
    os.chdir(directory)
    config = directory / "config"
    shutil.copytree(home / "config", config, dirs_exist_ok=True)
    # The shipped options write logs beside the program.
    options = config / "jvm.options"
    lines = options.read_text().splitlines(keepends=True)
    options.write_text("".join(line for line in lines if "logs/" not in line))
    settings = {
        "path.data": str(directory / "data"),
        "path.logs": str(directory / "logs"),
        "network.host": "127.0.0.1",
        "http.port": port,
        "transport.port": side_ports(directory, 1)[0],
        "discovery.type": "single-node",
        "cluster.routing.allocation.disk.threshold_enabled": False,
    }
    lines = [f"{key}: {json.dumps(value)}\n" for key, value in settings.items()]
    (config / "opensearch.yml").write_text("".join(lines))
    (directory / "tmp").mkdir(exist_ok=True)
    os.environ["OPENSEARCH_TMPDIR"] = str(directory / "tmp")
    os.environ["OPENSEARCH_PATH_CONF"] = str(config)
    os.environ["OPENSEARCH_JAVA_HOME"] = str(environment / "lib" / "jvm")
    os.environ["OPENSEARCH_JAVA_OPTS"] = "-Xms256m -Xmx512m -XX:TieredStopAtLevel=1"
    os.execv(home / "bin" / "opensearch", [str(home / "bin" / "opensearch")])


def run_solr(port: int, directory: Path) -> NoReturn:
    jars, files = downloaded("solr"), Path(__file__).with_name("solr")
    if not (directory / "docs").exists():
        shutil.copytree(files / "conf", directory / "docs" / "conf")
        (directory / "docs" / "core.properties").touch()
    (directory / "solr.xml").write_text('<solr><metrics enabled="false"/></solr>')
    properties = {
        "solr.solr.home": directory,
        "solr.install.dir": directory,
        "solr.log.dir": directory,
        "java.io.tmpdir": directory,
        "log4j2.level": "WARN",
    }
    command = [*_java("Solr"), *(f"-D{key}={value}" for key, value in properties.items())]
    # Another dependency brings an older servlet API, which must not come first.
    paths = [*jars.glob("jetty-servlet-api-*.jar"), jars / "*"]
    command += ["-cp", os.pathsep.join(map(str, paths)), str(files / "StandaloneSolr.java")]
    os.execv(command[0], [*command, str(port)])


def run_cassandra(port: int, directory: Path) -> NoReturn:
    jars, [gossip] = downloaded("cassandra"), side_ports(directory, 1)
    seeds = {"class_name": "org.apache.cassandra.locator.SimpleSeedProvider"}
    settings = {
        "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner",
        "endpoint_snitch": "SimpleSnitch",
        "seed_provider": [seeds | {"parameters": [{"seeds": f"127.0.0.1:{gossip}"}]}],
        "listen_address": "127.0.0.1",
        "rpc_address": "127.0.0.1",
        "storage_port": gossip,
        "native_transport_port": port,
        "num_tokens": 1,
        "commitlog_sync": "batch",  # The default confirms a write up to 10 s before it is on disk.
        "auto_snapshot": False,
    }
    (directory / "cassandra.yaml").write_text(json.dumps(settings))
    (directory / "logback.xml").write_text(
        '<configuration><appender name="out" class="ch.qos.logback.core.ConsoleAppender">'
        "<encoder><pattern>%date %level %msg%n</pattern></encoder></appender>"
        '<root level="INFO"><appender-ref ref="out"/></root></configuration>'
    )
    properties = {
        "cassandra.config": (directory / "cassandra.yaml").as_uri(),
        "cassandra.storagedir": directory,
        "cassandra-foreground": "yes",
        "cassandra.skip_wait_for_gossip_to_settle": 0,
        "cassandra.ring_delay_ms": 0,
        "logback.configurationFile": directory / "logback.xml",
        "java.io.tmpdir": directory,
    }
    command = [*_java("Cassandra"), f"-javaagent:{next(jars.glob('jamm-*.jar'))}"]
    command += (f"-D{key}={value}" for key, value in properties.items())
    command += ["-cp", str(jars / "*"), "org.apache.cassandra.service.CassandraDaemon"]
    os.execv(command[0], command)


def run_hbase(port: int, directory: Path) -> NoReturn:
    jars, (zookeeper, master, region) = downloaded("hbase"), side_ports(directory, 3)
    settings = {
        "hbase.tmp.dir": directory,
        "hbase.rootdir": (directory / "data").as_uri(),
        # The usual local file system keeps the log in a buffer, where a kill would lose it.
        "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
        "hbase.unsafe.stream.capability.enforce": "false",
        "hbase.wal.provider": "filesystem",
        "hbase.zookeeper.quorum": "127.0.0.1",
        "hbase.zookeeper.property.clientPort": zookeeper,
        "hbase.master.port": master,
        "hbase.regionserver.port": region,
        "hbase.master.hostname": "localhost",
        "hbase.unsafe.regionserver.hostname": "localhost",
        "hbase.master.wait.on.regionservers.mintostart": 1,
        "hbase.rest.port": port,
        "hbase.rest.host": "127.0.0.1",
    }
    for part in ("master", "regionserver", "rest"):
        settings |= {f"hbase.{part}.info.port": -1, f"hbase.{part}.ipc.address": "127.0.0.1"}
    entry = "<property><name>{}</name><value>{}</value></property>"
    entries = "".join(entry.format(key, escape(str(value))) for key, value in settings.items())
    # It holds nothing lasting, and a killed master's session would keep the next one waiting.
    shutil.rmtree(directory / "zookeeper", ignore_errors=True)
    (directory / "conf").mkdir(exist_ok=True)
    (directory / "conf" / "hbase-site.xml").write_text(f"<configuration>{entries}</configuration>")
    (directory / "conf" / "log4j.properties").write_text(
        "log4j.rootLogger=WARN,out\nlog4j.appender.out=org.apache.log4j.ConsoleAppender\n"
        "log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n"
    )
    command = [*_java("HBase"), f"-Djava.io.tmpdir={directory}"]
    # Hadoop brings an older servlet API, which must not come first.
    paths = [directory / "conf", *jars.glob("javax.servlet-api-*.jar"), jars / "*"]
    command += ["-cp", os.pathsep.join(map(str, paths))]
    command.append(str(Path(__file__).with_name("StandaloneHBase.java")))
    os.execv(command[0], command)
