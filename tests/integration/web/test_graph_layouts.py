import random
from itertools import combinations

import pytest
from support.specs import dag, task

from orchestrator.core.spec.dag import GroupSpec
from orchestrator.core.spec.graph import Graph
from orchestrator.web.drawing import quick_layout, routed_layout
from orchestrator.web.drawing.folding import fold


def random_folded(rng):
    groups = []
    for number in range(5):
        parent = rng.choice([None, *(group.group_id for group in groups)])
        groups.append(GroupSpec(f"g{number}", "group" * rng.randint(1, 6), parent))
    names, tasks = [group.group_id for group in groups], []
    for number in range(rng.randint(2, 25)):
        upstream = rng.sample([t.task_id for t in tasks], min(number, rng.randint(1, 2)))
        tasks.append(task(f"t{number}", *upstream, group=rng.choice([None, *names])))
    return fold(Graph(dag(*tasks, groups=tuple(groups))), rng.sample(names, 4))


def overlap(a, b):
    return (
        a.x < b.x + b.width
        and b.x < a.x + a.width
        and a.y < b.y + b.height
        and b.y < a.y + a.height
    )


@pytest.mark.parametrize(
    ("lay_out", "graphs"),
    [(quick_layout.lay_out, 200), (lambda folded: routed_layout.lay_out(folded, 60), 8)],
    ids=["quick", "routed"],
)
def test_boxes_never_overlap_and_stay_inside_their_groups(lay_out, graphs):
    for seed in range(graphs):
        folded = random_folded(random.Random(seed))
        layout = lay_out(folded)
        assert len(layout.routes) == len(folded.links)
        for first, second in combinations(folded.boxes(), 2):
            assert not overlap(layout.places[first.id], layout.places[second.id]), f"seed {seed}"
        for group in folded.items():
            outer = layout.places[group.id]
            for inner in (layout.places[item.id] for item in group.inside):
                assert 0 < inner.x - outer.x < outer.width - inner.width, f"seed {seed}"
                assert 0 < inner.y - outer.y < outer.height - inner.height, f"seed {seed}"
