"""A join below both arms of a branch is lost only if the branch can be seen to choose one."""

import pytest
from support.specs import DATE, dag, task

from orchestrator.core.lint.checks import lint

JOINED = dag(
    task("choose", skips="branch", line=1),
    task("a", "choose"),
    task("b", "choose"),
    task("join", "a", "b"),
)
MODULES = {
    "team/__init__.py": b"from .routes import one, both",
    "team/routes.py": b"def one(): return 'a'\ndef both(): return ['a', 'b']",
    "circle.py": b"from circle import route",
}
AROUND = """
import random, team.routes
from functools import partial
from team import one, both, routes as paths
from circle import route
from elsewhere import unknown
ONE = "a"
BOTH = ["a", "b"]
EACH = {1: "a", 2: "b"}
MIXED = {1: "a", 2: BOTH}
def typed(mode) -> str:
    return mode
def assigned(n):
    chosen = "a"
    if n:
        chosen = "b"
    return chosen
def grown(n):
    chosen = ["a"]
    chosen.append("b")
    return chosen
def again(n):
    return again(n - 1) if n else "a"
"""


def codes(function):
    text = f"BranchPythonOperator(task_id='choose', python_callable={function}){AROUND}"
    return [warning.code for warning in lint([JOINED], text.encode(), DATE, MODULES.get).warnings]


@pytest.mark.parametrize(
    "function",
    [
        *("one", "paths.one", "team.routes.one", "partial(one, 1)", "lambda: one()"),
        *("typed", "assigned", "again", "lambda: ONE", "lambda n: EACH[n]", "lambda n: BOTH[n]"),
        *("lambda n: f'{n}'", "lambda n: 'to_' + n", "lambda: random.choice(BOTH)"),
        "lambda n: EACH.get(n, None)",
    ],
)
def test_a_branch_that_chooses_one_task_loses_the_join(function):
    assert codes(function) == ["skipped-join"]


@pytest.mark.parametrize(
    "function",
    [
        *("both", "paths.both", "lambda: both()", "grown", "lambda: BOTH", "lambda n: MIXED[n]"),
        *("unknown", "route", "lambda: unknown()", "lambda params: params['tasks']"),
        *("lambda ONE: ONE", "lambda n: BOTH[:n]", "lambda n: EACH.get(n, BOTH)"),
    ],
)
def test_a_branch_that_may_choose_several_gets_no_warning(function):
    assert codes(function) == []
