"""An error of ours always leaves its traceback, wherever in a forked process it strikes."""

import os
import subprocess

import pytest
from support.command import write

DAG = """
    import wave
    from airflow.sdk import DAG, task
    with DAG("plain"):
        task(lambda: 1, task_id="works")()
"""
# Takes one of our functions away, in the fork server only, once that has started.
SABOTAGE = """
import os, sys

def sabotage():
    if module := sys.modules.get("orchestrator.runtime.{module}"):
        vars(module).pop("{name}", None)

if "orchestrator.runtime.forkserver" in sys.orig_argv:
    os.register_at_fork(after_in_child=sabotage)
"""


@pytest.mark.parametrize(
    ("module", "name", "code"),
    [
        ("jobs", "discover", 2),
        ("loading.parsing", "to_spec", 2),
        ("forkserver.preloading", "import_libraries", 0),
        ("execution.attempt", "result_of", 1),
        ("execution.attempt", "state_after", 1),
    ],
)
def test_a_bug_of_ours_is_shown_with_its_place(orchestrator, tmp_path, module, name, code):
    write(tmp_path / "site" / "sitecustomize.py", SABOTAGE.format(module=module, name=name))
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    file = write(tmp_path / "code" / "plain.py", DAG)
    process = orchestrator.given(PYTHONPATH=path).start("run", file, stderr=subprocess.STDOUT)
    output = process.communicate()[0]
    assert process.returncode == code, output
    assert f"'{name}'" in output and "/orchestrator/runtime/" in output, output
    assert "Traceback (most recent call last):" in output
