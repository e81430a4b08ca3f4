from support.specs import dag, task

from orchestrator.core.run_commands import rules
from orchestrator.core.run_commands.commands import Selection
from orchestrator.core.runs.instance import Instance
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.mapping import Fixed


def test_thousands_of_single_items_are_selected_with_what_is_below_each():
    count = 20_000
    tasks = task("a", mapped_by="g"), task("b", "a", mapped_by="g"), task("end", "b"), task("apart")
    graph = Graph(dag(*tasks, expansions={"g": Fixed(count)}))
    instances = [Instance(name, index) for name in "ab" for index in range(count)]
    instances += [Instance("end"), Instance("apart")]
    even = range(0, count, 2)
    selection = Selection((), downstream=True, indexed=tuple(("a", index) for index in even))
    names = [instance.name for instance in rules.select(graph, instances, selection)]
    assert names == [*(f"{name}[{index}]" for name in "ab" for index in even), "end"]
