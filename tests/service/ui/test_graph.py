"""The drawing of topologies other than the standard one."""

import itertools
import random

import pytest

from tests.service.ui.browsing import ONE_BROWSER

pytestmark = ONE_BROWSER
DRAW = """async (topology) => {
    const {topologyView} = await import("/static/parts/graph.js");
    document.querySelector("main").replaceChildren(...topologyView(topology));
    const box = (it) => it.getBoundingClientRect().toJSON();
    const all = (selector, read) => [...document.querySelectorAll(selector)].map(read);
    const along = (wire) => Array.from({length: 41}, (_, step) => {
        const {x, y} = wire.getPointAtLength(wire.getTotalLength() * step / 40)
            .matrixTransform(wire.getScreenCTM());
        return {left: x, right: x, top: y, bottom: y};
    });
    return {
        frame: box(document.querySelector(".graph")),
        boxes: all(".box", box),
        labels: all(".edge text", box),
        tips: all(".tip", (it) => [it.parentNode.querySelector("title").textContent, box(it)]),
        points: all(".wire", along).flat(),
    };
}"""


def overlap(a, b, margin=0):
    across = a["left"] < b["right"] + margin and b["left"] < a["right"] + margin
    return across and a["top"] < b["bottom"] + margin and b["top"] < a["bottom"] + margin


def tangle(seed):
    """With cycles, loops, parallel edges, several spouts, and components without an edge."""
    chance = random.Random(seed)
    names = [f"c{number}" for number in range(1 + seed)]
    kinds = ["spout", "bolt", "bolt", "bolt"]
    components = [
        {"id": name, "kind": chance.choice(kinds), "class": "C", "busy": 0.5, "queued": 0}
        for name in names
    ]
    edges = [
        {"from": chance.choice(names), "to": chance.choice(names), "per_s": 1234.5}
        | {"stream": chance.choice(["default", "status"]), "grouping": "SHUFFLE"}
        for _ in range(chance.randint(seed, 2 * seed))
    ]
    return {"components": components, "edges": edges, "bottleneck": None}


@pytest.fixture
def draw(tab):
    tab.goto("/")
    return lambda topology: tab.evaluate(DRAW, topology)


def test_any_graph_is_drawn_without_overlaps_and_each_arrow_at_its_target(draw):
    for seed in range(0, 20, 2):
        drawn = draw(topology := tangle(seed))
        boxes = dict(
            zip(
                [component["id"] for component in topology["components"]],
                drawn["boxes"],
                strict=True,
            )
        )
        loops = [edge["from"] for edge in topology["edges"] if edge["from"] == edge["to"]]
        assert len(drawn["labels"]) == len(topology["edges"]) - len(loops) + len(set(loops))
        shapes = [*boxes.values(), *drawn["labels"]]
        assert all(overlap(shape, drawn["frame"]) for shape in [*shapes, *drawn["points"]]), seed
        assert not any(overlap(a, b) for a, b in itertools.combinations(shapes, 2)), seed
        crossed = itertools.product(drawn["points"], boxes.values())
        assert not any(overlap(point, box, margin=-1) for point, box in crossed), seed
        for title, tip in drawn["tips"]:
            assert overlap(tip, boxes[title.partition(":")[0].split(" → ")[1]], margin=1), seed
