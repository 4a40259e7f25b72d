"""Brings along the files that a project reads, and moves its output to this machine."""

import json
from pathlib import Path
from typing import Any

from crawlkit import user_files
from flux.bundle import is_safe_name
from flux.errors import Diagnostic, Location, shown
from flux.loading.filter_files import filter_files
from flux.migration.components import kind_of, of_kind
from flux.migration.draft import Definition, Draft
from spouts.inputs import named_paths, split_arguments
from topology.settings import ConfigError

SEEDS = "seeds.txt"
NO_SEEDS = "# One URL on each line.\n"


def copy_filter_files(draft: Draft) -> None:
    for name, file in filter_files(draft.original).items():
        if is_safe_name(name):
            draft.files[name] = _without_java_filters(draft, file)
        elif not Path(name).is_absolute():
            draft.needs(name, f"{name} is outside the project, and is not copied.")


def _without_java_filters(draft: Draft, file: Path) -> str | Path:
    if file.suffix.lower() != ".json":
        return file
    try:
        text = user_files.read_text(file)
        content = user_files.parse_json(text, file)
    except ConfigError:
        return file  # The check of the new project says what is wrong.
    lists = content.values() if isinstance(content, dict) else ()
    before = len(draft.to_do)
    for entries in (value for value in lists if isinstance(value, list)):
        for entry in [entry for entry in entries if isinstance(entry, dict)]:
            if draft.java.is_own(name := str(entry.get("class"))):
                entries.remove(entry)
                at = Location(shown(file), text.count("\n", 0, text.find(name)) + 1)
                message = f"{name} is left out. Put its rules in filters.links or in extractors."
                draft.to_do.append(Diagnostic(at, message))
    return json.dumps(content, indent=2) + "\n" if len(draft.to_do) > before else file


def copy_seeds(draft: Draft) -> None:
    folders = [*draft.original.folders, draft.java.root]
    spouts = of_kind(draft, "spouts.FileSpout")
    for spout in spouts:
        is_discovered, names = split_arguments(spout.get("constructorArgs", ()))
        if not names:
            continue
        try:
            files = named_paths(names, folders)
            if all(map(Path.is_absolute, map(Path, names[:1]))):
                continue
        except ConfigError:  # As a rule, the path is that of a container or a cluster.
            wanted = Path(names[-1]).name
            files = sorted(draft.java.root.glob(f"*/{wanted}")) if "*" not in wanted else []
        copies = [_add_seeds(draft, file) for file in files] or [_add_seeds(draft, None)]
        spout["constructorArgs"] = [*copies, is_discovered]
        if names not in (copies, [".", *copies]):
            draft.changed(spout["id"], f"{spout['id']!r} reads {', '.join(copies)}.")
    if of_kind(draft, "spouts.FrontierSpout") and not spouts:
        own = draft.java.root / SEEDS
        _add_seeds(draft, own if own.is_file() else None)


def _add_seeds(draft: Draft, file: Path | None) -> str:
    name = file.name if file else SEEDS
    while draft.files.setdefault(name, file or NO_SEEDS) != (file or NO_SEEDS):
        name = f"_{name}"
    if file is None:
        draft.needs(name, f"put your seeds in {name}.")
    return name


def move_warc_input(draft: Draft) -> None:
    for spout in of_kind(draft, "spouts.WarcSpout"):
        _, names = split_arguments(spout.pop("constructorArgs", ()))
        try:
            files = named_paths(names, [*draft.original.folders, draft.java.root])
        except ConfigError:
            files = []
        if files and not draft.value("warc.input"):
            spout["constructorArgs"] = [str(file.absolute()) for file in files]
        elif names:
            message = f"{spout['id']!r} reads what warc.input names, and not {' '.join(names)}."
            draft.changed(spout["id"], message)


def move_warc_output(draft: Draft) -> None:
    """Write to the crawl folder in place of HDFS, S3 or a folder that this machine lacks."""
    bolts = of_kind(draft, "bolts.WarcBolt")
    is_remote = False
    for bolt in bolts:
        for url in _arguments(bolt, "withFsUrl"):
            if not url.lower().startswith("file:"):
                is_remote = True
                _drop_calls(bolt, "withFsUrl")
                scheme = url.partition(":")[0]
                message = f"WARC files go to crawl/warc, not {scheme}://. For S3, add bolts.S3Bolt."
                draft.needs(bolt["id"], message)
        for key in _arguments(bolt, "withConfigKey"):
            _drop_calls(bolt, "withConfigKey")
            if draft.config.pop(key, None) is not None:
                draft.changed(key, f"Hadoop's options in {key} are left out.")
    for names in draft.graph["components"]:
        for path in _arguments(names, "withPath") if kind_of(names).endswith("NameFormat") else ():
            is_missing = Path(path).is_absolute() and not Path(path).is_dir()
            if is_remote or is_missing or ("://" in path and not path.startswith("file:")):
                _drop_calls(names, "withPath")
                if not is_remote:
                    draft.changed(
                        names["id"], "WARC files go to crawl/warc, as their folder is not here."
                    )


def _arguments(definition: Definition, method: str) -> list[str]:
    calls: list[Any] = definition.get("configMethods", [])
    return [str(arg) for call in calls if call["name"] == method for arg in call["args"]]


def _drop_calls(definition: Definition, method: str) -> None:
    definition["configMethods"] = [c for c in definition["configMethods"] if c["name"] != method]
