"""What is written down for type checkers agrees with what happens at run time."""

import inspect
from typing import get_args, get_type_hints

import pytest
from support.command import CHECKOUT

from orchestrator.airflow_compat.names import lookup
from orchestrator.airflow_compat.typed import exports
from orchestrator.authoring import states
from orchestrator.authoring.dag import dag
from orchestrator.authoring.graph.task_group import TaskGroup
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.core import states as core_states
from orchestrator.core.spec import dag as spec

OPERATORS = {
    name: value
    for name, location in lookup.own_names().items()
    if isinstance(value := lookup.fetch(location), type)
    and issubclass(value, BaseOperator)
    and "Decorated" not in name
    and not name.endswith("Async")  # to a checker, these have the `__init__` of their base
}


def declared_keywords(init):
    """Those that an `__init__` names, and those that the type of its `**kwargs` has."""
    _, *named, rest = inspect.signature(init).parameters
    hints = get_type_hints(inspect.unwrap(init), localns={"DAG": dag.DAG, "TaskGroup": TaskGroup})
    (keywords,) = get_args(hints[rest])
    return {*named, *keywords.__required_keys__, *keywords.__optional_keys__}


def test_the_stub_of_the_package_has_the_names_that_it_serves():
    written = (CHECKOUT / "orchestrator" / "__init__.pyi").read_text()
    assert written == exports.own_stub(), "Renew it, as its first lines say."


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_declares_the_arguments_that_it_takes(name):
    operator = OPERATORS[name]
    # `context` is the argument of a mixin whose `__init__` is never called.
    taken = operator.argument_names() - {"context", *getattr(operator, "FIXED_ARGS", ())}
    assert declared_keywords(operator.__init__) == taken


def test_a_dag_declares_its_other_arguments():
    assert set(dag.OtherKeywords.__annotations__) == {*dag.OLD_ARGUMENTS, *dag._REFUSED_ARGUMENTS}


@pytest.mark.parametrize(
    ("airflows", "ours"),
    [
        (states.TriggerRule, {*spec.TriggerRule, *states.OLD_TRIGGER_RULES}),
        (states.WeightRule, set(spec.WeightRule)),
        (states.DagRunState, set(core_states.RunState)),
        (states.DagRunType, set(core_states.RunType)),
        (states.TaskInstanceState, set(core_states.TaskState) - {"pending"}),
    ],
)
def test_airflows_enumerations_have_every_member_of_ours(airflows, ours):
    assert {airflows[value.upper()] for value in ours} == ours


def test_state_has_every_state_of_a_task():
    assert all(getattr(states.State, each.name) is each for each in states.TaskInstanceState)
