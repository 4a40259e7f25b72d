"""What a Maven project says of itself: its properties, and what its own classes extend."""

import re
from pathlib import Path
from xml.etree import ElementTree

from flux import stormcrawler
from flux.errors import Location, error_at
from flux.files import maven_root, read_text

_CLASS_NAME = re.compile(r"([a-z]\w*\.){2,}[A-Z][\w$]*")
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_MOST_BASES = 10


def is_java_name(value: object) -> bool:
    return isinstance(value, str) and bool(_CLASS_NAME.fullmatch(value.strip()))


class JavaProject:
    def __init__(self, flux_file: Path) -> None:
        self.root = maven_root(flux_file.parent) or flux_file.parent.resolve()

    def properties(self) -> dict[str, str]:
        """The values that Maven would fill in."""
        pom = self.root / "pom.xml"
        if not pom.is_file():
            return {}
        try:
            project = ElementTree.fromstring(read_text(pom).strip())
        except ElementTree.ParseError as error:
            raise error_at(Location(str(pom), error.position[0]), "this is not XML.") from None
        found = {}
        for name in ("groupId", "artifactId", "version"):
            found[name] = found[f"project.{name}"] = project.findtext(f"{{*}}{name}", "")
        for element in project.iterfind("{*}properties/*"):
            found[element.tag.rpartition("}")[2]] = element.text or ""
        return {name: text.strip() for name, text in found.items() if text and "${" not in text}

    def source(self, class_name: str) -> Path | None:
        if not is_java_name(class_name):
            return None
        outer = class_name.strip().partition("$")[0]
        file = self.root / "src/main/java" / f"{outer.replace('.', '/')}.java"
        return file if file.is_file() else None

    def is_own(self, class_name: str) -> bool:
        """Whether a class is the project's or a third party's, and not StormCrawler's."""
        is_foreign = is_java_name(class_name) and stormcrawler.short_name(class_name) is None
        return is_foreign or bool(self.source(class_name))

    def stock_base(self, class_name: str) -> str | None:
        """The short name of the StormCrawler class that one of the project's own extends."""
        for _ in range(_MOST_BASES):
            if not (file := self.source(class_name)):
                return stormcrawler.short_name(class_name)
            package, _, name = class_name.rpartition(".")
            text = _COMMENT.sub("", file.read_text("utf-8", errors="replace"))
            own = re.escape(name.rpartition("$")[2])
            if not (extends := re.search(rf"\bclass\s+{own}\s+extends\s+([\w.]+)", text)):
                return None
            base = extends[1]
            imported = re.search(rf"\bimport\s+([\w.]+\.{re.escape(base)})\s*;", text)
            class_name = imported[1] if imported else base if "." in base else f"{package}.{base}"
        return None
