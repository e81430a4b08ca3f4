"""A bundle's requirements may replace the libraries of our runtime, if it still works with them."""

import pytest
from support.command import write
from support.package_index import make_wheel

DAG = """
    import {library}
    from airflow.sdk import DAG, task
    with DAG("pinned"):
        task(lambda: {library}.VERSION, task_id="version")()
"""


def pinning(folder, library):
    """Each pin is a module with nothing in it that we use."""
    wheels = [make_wheel(folder / "wheels", name, "0.9.0") for name in {library, "uvloop"}]
    write(folder / "requirements.txt", "\n".join(f"wheels/{wheel.name}" for wheel in wheels))
    return write(folder / "dag.py", DAG.format(library=library)).parent


@pytest.mark.parametrize("library", ["pathspec", "markupsafe"], ids=["ours", "Jinja's"])
def test_a_pin_that_breaks_the_runtime_is_refused_by_name(cluster, tmp_path, library):
    said = cluster.cli("submit", pinning(tmp_path, library), "--name", library, code=2).text
    assert f"{library}==0.9.0 (the worker has " in said and "uvloop" not in said


def test_a_pin_that_does_no_harm_wins_over_the_workers_version(orchestrator, tmp_path):
    run = orchestrator.run(pinning(tmp_path, "uvloop"))
    assert run["tasks"]["version"]["return_value"] == "0.9.0"


def test_a_package_of_the_worker_is_not_the_outside_to_a_bundle_with_requirements(
    cluster, tmp_path
):
    folder, loads = pinning(tmp_path / "bundle", "uvloop"), tmp_path / "loads"
    noting = f"import sqlalchemy\nwith open({str(loads)!r}, 'a') as loads: loads.write('.')\n"
    (folder / "dag.py").write_text(noting + (folder / "dag.py").read_text())
    cluster.cli("submit", folder, "--name", "layered")
    loads.unlink()
    assert cluster.trigger("pinned").wait()["state"] == "success"
    assert loads.read_text() == "."  # by its one task, and not ahead of the run
