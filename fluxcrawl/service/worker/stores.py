"""The stores that jobs may name: the store bolts of the service's flux, each by its id."""

from bolts import stores
from flux.loading.building import build
from flux.loading.document import FluxDocument
from topology.graph import Node


def offered(document: FluxDocument) -> dict[str, list[str]]:
    """Each store's name, and the ids of the bolts that a job leaves out unless it names it."""
    return {node.id: [node.id] for node in build(document).nodes if _is_store(node)}


def _is_store(node: Node) -> bool:
    return any(kind.__module__ == stores.__name__ for kind in type(node.sample).__mro__)
