"""Fails if modules import each other in a circle. `make lint` runs it.

Imports inside functions and under TYPE_CHECKING count too. import-linter cannot do this: its
contract for cycles compares whole subpackages, and not modules.
"""

import graphlib
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

import grimp


def imports_of(module: str, graph: grimp.ImportGraph) -> Iterator[str]:
    """The modules that it names, and the other packages whose `__init__` runs on the way there."""
    for imported in graph.find_modules_directly_imported_by(module):
        yield imported
        package = imported.rpartition(".")[0]
        while package and not f"{module}.".startswith(f"{package}."):
            yield package
            package = package.rpartition(".")[0]


def main() -> None:
    root = Path(__file__).resolve().parent.parent
    sys.path.insert(0, str(root))
    project = tomllib.loads((root / "pyproject.toml").read_text())
    graph = grimp.build_graph(*project["tool"]["importlinter"]["root_packages"], cache_dir=None)
    imports = {module: sorted(set(imports_of(module, graph))) for module in sorted(graph.modules)}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        sys.exit("These modules import each other:\n  " + "\n  -> ".join(reversed(error.args[1])))


if __name__ == "__main__":
    main()
