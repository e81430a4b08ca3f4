"""mypy and pyright know our names, and Airflow's once `orchestrator stubs` has run."""

import inspect
import re
import shutil

import pytest
from support import type_checkers
from support.command import CHECKOUT, write
from support.type_checkers import UsersEnvironment

from orchestrator.airflow_compat.names import lookup
from orchestrator.authoring.dag.dag import DAG, OLD_ARGUMENTS
from orchestrator.authoring.graph.task_group import TaskGroup
from orchestrator.operators.decorators.task import VARIANTS

SAMPLES = CHECKOUT / "tests" / "support" / "dag_files" / "typed"
OWN_NAMES = sorted(name for name in lookup.own_names() if name[0] != "_")
# As published ones do, it has no py.typed.
PROVIDER = """
    from airflow.sdk import BaseOperator

    class Grind(BaseOperator):
        def __init__(self, *, sacks: int, **kwargs): ...
"""
# What a decorator passes on by itself, and the argument of a mixin that is never initialised.
NOT_FOR_DECORATORS = {"context", "python_callable", "op_args", "kwargs_to_upstream", "bash_command"}


def every_import():
    for module, names in lookup.modules().items():
        yield f"import {module}"
        for number, name in enumerate(names):
            yield f"from {module} import {name} as {module.replace('.', '_')}_{number}"


def every_decorators_arguments():
    """A call of each decorator with all the arguments that it takes at run time."""
    taken = {
        "dag": {*inspect.signature(DAG).parameters, *OLD_ARGUMENTS} - {"others"},
        "task_group": set(inspect.signature(TaskGroup).parameters),
    }
    for variant in VARIANTS:
        location = ("orchestrator.airflow_compat.shims.decorators", f"{variant}_operator")
        taken[f"task.{variant}"] = lookup.fetch(location).argument_names() - NOT_FOR_DECORATORS
    yield "from orchestrator import dag, task, task_group\nx = eval('anything')"
    for decorator, names in taken.items():
        yield f"{decorator}({', '.join(f'{name}=x' for name in sorted(names))})"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    environment = UsersEnvironment(tmp_path_factory.mktemp("environment"))
    write(environment.packages / "airflow/providers/mill/__init__.py", "")
    write(environment.packages / "airflow/providers/mill/operators.py", PROVIDER)
    write(environment.packages / "airflow/providers/sqlite/__init__.py", "")
    assert environment.stubs().code == 0
    return environment


@pytest.fixture(scope="module", params=[type_checkers.mypy, type_checkers.pyright])
def found(request, environment, tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    shutil.copytree(SAMPLES, project, dirs_exist_ok=True)
    revealed = (f"from orchestrator import {name}; reveal_type({name})" for name in OWN_NAMES)
    write(project / "own_names.py", "\n".join(revealed))
    write(project / "airflow_names.py", "\n".join(every_import()))
    write(project / "decorators.py", "\n".join(every_decorators_arguments()))
    return request.param(project, environment)


def test_every_name_of_ours_has_a_type(found):
    assert found.errors["own_names.py"] == {}
    types = {name: found.notes["own_names.py"][line] for line, name in enumerate(OWN_NAMES, 1)}
    assert [name for name in types if re.search(r'is "(Any|Unknown)"$', types[name])] == []


def test_every_name_of_airflows_that_we_serve_can_be_imported(found):
    assert found.errors["airflow_names.py"] == {}


def test_decorators_take_all_that_they_take_at_run_time(found):
    assert found.errors["decorators.py"] == {}


def test_correct_code_has_no_errors(found):
    assert found.errors["correct.py"] == {}


def test_mistakes_are_flagged(found):
    lines = dict(enumerate((SAMPLES / "mistaken.py").read_text().splitlines(), 1))
    flagged = [lines[number] for number in sorted(found.errors["mistaken.py"])]
    assert flagged == [line for line in lines.values() if line.endswith("# wrong")]


def test_the_correct_code_loads(orchestrator):
    done = orchestrator("check", SAMPLES / "correct.py", "--airflow", 2, "--json")
    assert sorted(done.json["dags"]) == ["newer", "older"]


def test_stubs_are_renewed_and_removed_and_never_imported(tmp_path):
    environment = UsersEnvironment(tmp_path)
    stubs = environment.packages / "airflow-stubs"
    assert str(stubs) in environment.stubs().out and (stubs / "operators" / "dummy").exists()
    assert "No module named 'airflow'" in environment.run("-c", "import airflow").err
    assert environment.stubs("--airflow", "3").code == 0
    assert (stubs / "sdk").exists() and not (stubs / "operators" / "dummy").exists()
    assert environment.stubs("--remove").code == 0
    assert [each.name for each in environment.packages.iterdir()] == ["ours.pth"]


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        ("airflow/models/dag.py", "Airflow itself is installed"),
        ("airflow-stubs/__init__.pyi", "was not written by orchestrator"),
    ],
)
def test_the_types_of_others_are_left_alone(tmp_path, file, reason):
    environment = UsersEnvironment(tmp_path)
    write(environment.packages / file, "")
    before = sorted(environment.packages.rglob("*"))
    done = environment.stubs()
    assert done.code == 2 and reason in done.err
    assert sorted(environment.packages.rglob("*")) == before
