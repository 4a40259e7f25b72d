"""Where each server comes from, and where it is kept."""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("FLUXCRAWL_SERVICES") or Path.home() / ".cache/fluxcrawl/services")
# OpenSearch does not run as root, and no other user can read root's home.
_IN_ROOTS_HOME = os.geteuid() == 0 and not os.environ.get("FLUXCRAWL_SERVICES")
PUBLIC_CACHE = Path("/var/cache/fluxcrawl/services") if _IN_ROOTS_HOME else CACHE


@dataclass(frozen=True)
class Jar:
    """An optional Maven artifact, in the first of `versions` that can be had."""

    artifact: str
    versions: tuple[str, ...]
    variable: str
    group: str = "com.github.crawler-commons"

    def path(self) -> Path | None:
        if given := os.environ.get(self.variable):
            if not Path(given).is_file():
                sys.exit(f"{self.variable} names {given}, which is not a file.")
            return Path(given).absolute()
        cached = (CACHE / f"{self.artifact}-{version}.jar" for version in self.versions)
        return next((path.absolute() for path in cached if path.is_file()), None)

    def fetch(self) -> str:
        """Returns what became of it."""
        if not self.path() and not shutil.which("mvn"):
            return f"left out, as Maven is not installed. Install it or set {self.variable}."
        CACHE.mkdir(parents=True, exist_ok=True)
        for version in self.versions:
            if not self.path():
                command = ["mvn", "-B", "-q", "-U", "dependency:copy"]
                command.append(f"-Dartifact={self.group}:{self.artifact}:{version}")
                command.append(f"-DoutputDirectory={CACHE.absolute()}")
                subprocess.run(command, cwd=CACHE, capture_output=True, check=False)
        missing = f"left out, as Maven could not get {self.artifact} {' or '.join(self.versions)}."
        return str(self.path() or f"{missing} Set {self.variable} to use a jar of your own.")


@dataclass(frozen=True)
class Classpath:
    """A Maven artifact with all that it depends on."""

    group: str
    artifact: str
    version: str
    beside: tuple[str, ...] = ()
    """Further artifacts, as `group:artifact:version`."""

    def path(self) -> Path | None:
        return self._folder if self._folder.is_dir() else None

    def fetch(self) -> str:
        if not self.path() and shutil.which("mvn"):
            CACHE.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=CACHE) as draft:
                Path(draft, "pom.xml").write_text(self._pom)
                command = ["mvn", "-B", "-q", "dependency:copy-dependencies"]
                command.append("-DoutputDirectory=jars")
                done = subprocess.run(command, cwd=draft, capture_output=True, check=False)
                if done.returncode:
                    return f"left out, as Maven failed:\n{done.stdout.decode()[:1000]}"
                Path(draft, "jars").rename(self._folder)
        return str(self.path() or "left out, as Maven is not installed.")

    @property
    def _folder(self) -> Path:
        return (CACHE / f"{self.artifact}-{self.version}").absolute()

    @property
    def _pom(self) -> str:
        names = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
        wanted = [(self.group, self.artifact, self.version), *(a.split(":") for a in self.beside)]
        listed = "".join(f"<dependency>{names.format(*each)}</dependency>" for each in wanted)
        return (
            f"<project><modelVersion>4.0.0</modelVersion>{names.format('local', 'service', 1)}"
            f"<dependencies>{listed}</dependencies></project>"
        )


@dataclass(frozen=True)
class Conda:
    """A package of conda-forge, in an environment of its own."""

    package: str
    version: str
    cache: Path = CACHE

    def path(self) -> Path | None:
        # The record of a package is written after its files, and after all that it depends on.
        whole = any(self._folder.glob(f"conda-meta/{self.package}-{self.version}-*.json"))
        return self._folder if whole else None

    def fetch(self) -> str:
        if not self.path() and shutil.which("micromamba"):
            command = ["micromamba", "create", "-q", "-y", "-p", str(self._folder)]
            command += ["--override-channels", "-c", "conda-forge"]
            command.append(f"{self.package}={self.version}")
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode:
                return f"left out, as micromamba failed:\n{(done.stderr or done.stdout)[:1000]}"
        return str(self.path() or "left out, as micromamba is not installed.")

    @property
    def _folder(self) -> Path:
        return (self.cache / f"{self.package}-{self.version}").absolute()


@dataclass(frozen=True)
class PythonTools:
    """Packages of PyPI whose requirements conflict with ours, in an environment of their own."""

    requirements: tuple[str, ...]

    def path(self) -> Path | None:
        return self._folder if (self._folder / "installed").exists() else None

    def fetch(self) -> str:
        if not self.path():
            pip = [str(self._folder / "bin/python"), "-m", "pip", "install", "-q"]
            for command in (
                [sys.executable, "-m", "venv", "--clear", str(self._folder)],
                [*pip, *self.requirements],
            ):
                done = subprocess.run(command, capture_output=True, text=True, check=False)
                if done.returncode:
                    return f"left out, as it could not be installed:\n{done.stderr[-1000:]}"
            (self._folder / "installed").touch()
        return str(self.path())

    @property
    def _folder(self) -> Path:
        return (CACHE / "-".join(self.requirements).replace("==", "-")).absolute()


@dataclass(frozen=True)
class Program:
    """One that the system's own package manager installs."""

    name: str
    folders: str = ""
    """A pattern of folders to look in besides the PATH."""

    def path(self) -> Path | None:
        more = sorted(Path("/").glob(self.folders), reverse=True) if self.folders else []
        search = os.pathsep.join([*os.get_exec_path(), *map(str, more)])
        return Path(found) if (found := shutil.which(self.name, path=search)) else None

    def fetch(self) -> str:
        return str(self.path() or f"left out, as {self.name} is not installed.")


DOWNLOADS: dict[str, Jar | Classpath | Conda | PythonTools | Program] = {
    "kafka": Classpath("org.apache.kafka", "kafka_2.13", "4.1.1"),
    "urlfrontier": Jar("urlfrontier-service", ("2.6",), "URLFRONTIER_JAR"),
    "urlfrontier-old": Jar("urlfrontier-service", ("2.5", "2.4"), "URLFRONTIER_OLD_JAR"),
    "urlfrontier-client": Jar("urlfrontier-client", ("2.6", "2.4"), "URLFRONTIER_CLIENT_JAR"),
    "redis": Program("redis-server"),
    "postgres": Program("postgres", "usr/lib/postgresql/*/bin"),
    "pywb": PythonTools(("pywb==2.10.0", "wacz==0.6.0")),
    "seaweedfs": Conda("seaweedfs", "4.18"),
    "mongodb": Conda("mongodb", "8.0.23"),
    "solr": Classpath(
        "org.apache.solr",
        "solr-core",
        "9.10.1",
        ("org.eclipse.jetty:jetty-server:10.0.26", "org.eclipse.jetty:jetty-servlet:10.0.26"),
    ),
    "opensearch": Conda("opensearch", "3.5.0", PUBLIC_CACHE),
    "cassandra": Classpath("org.apache.cassandra", "cassandra-all", "5.0.9"),
    "hbase": Classpath("org.apache.hbase", "hbase-rest", "2.6.1"),
}
HEAVY = ("opensearch", "cassandra", "hbase")
"""Fetched only when named."""


def downloaded(name: str) -> Path:
    download = DOWNLOADS[name]
    if path := download.path():
        return path
    fix = f"Run `scripts/service fetch {name}`"
    match download:
        case Jar():
            fix = f"Run `scripts/service fetch`, or set {download.variable}"
        case Conda():
            fix += ", which needs micromamba"
        case Program():
            fix = f"Install {download.name}"
    sys.exit(f"There is no {name} here. {fix}.")
