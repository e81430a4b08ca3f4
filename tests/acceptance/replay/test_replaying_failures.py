"""`tasks replay` of each kind of failure, through a viewer's token, with the cluster unchanged."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.terminal import OnTerminal

PROJECT = Path(__file__).parent / "dag_files"
DAG, RUN = "replayed_night", "night"
MENDS = {
    "rates.yaml": ("USD", "CHF"),
    "stock.sql": ("}}s", "}}"),
    "bad_night.py": ("params.fees", "params.fee", '10 / event["rows"]', 'event["rows"]'),
}
# Why each fails, and what it returns once it is mended.
KINDS = {
    "plain": ("KeyError: 'CHF'", ["13.5", "2025-03-01", RUN, 2, False, False]),
    "mapped[1]": ("KeyError: 'CHF'", [1, "8"]),
    "templated": ("fees", "2025-03-01 CHF 3"),
    "deferred": ("ZeroDivisionError", ["2025-03-01", 0]),
    "provider": ("no such table: stocks", [[0, "2025-03-01"]]),
}
IN_THE_RUN = f"run_pk IN (SELECT id FROM runs WHERE dag_id = '{DAG}')"
OF_THE_RUN = f"instance_id IN (SELECT id FROM task_instances WHERE {IN_THE_RUN})"
STORED = {
    "runs": f"dag_id = '{DAG}'",
    "task_instances": IN_THE_RUN,
    "xcoms": OF_THE_RUN,
    "log_chunks": OF_THE_RUN,
    "(SELECT instance_id, number, outcome FROM attempts)": OF_THE_RUN,
    "variables": "key LIKE 'replayed%'",
    "audit": "actor = 'replayer'",
}


def stored(cluster):
    rows = (f"SELECT t::text FROM {table} t WHERE {which}" for table, which in STORED.items())
    return [sorted(cluster.sql(query)) for query in rows]


def mended_copy(folder):
    for name, changes in MENDS.items():
        text = (file := folder / "dags" / name).read_text()
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            text = text.replace(old, new)
        file.write_text(text)
    return folder / "dags"


@pytest.fixture(scope="module")
def night(cluster, tmp_path_factory):
    """The failed run. The cluster has gone on to the mended code, which the run has not."""
    folder = tmp_path_factory.mktemp("replay")
    with closing(sqlite3.connect(database := folder / "stock.db")) as stock:
        stock.execute("CREATE TABLE stock (item TEXT)")
    connection = {"conn_type": "sqlite", "host": str(database)}
    cluster.cli("connections", "add", "replayed_stock", "--conn-json", json.dumps(connection))
    (connections := folder / "connections.json").write_text(
        json.dumps({"replayed_stock": connection})
    )
    cluster.submit(PROJECT / "dags", "--name", "replayed")
    conf = {"table": "stock", "fee": 3}
    run = cluster.trigger(DAG, conf, run_id=RUN, logical_date="2025-03-01T00:00:00Z")
    tasks = run.wait()["tasks"]
    mended = mended_copy(shutil.copytree(PROJECT, folder / "mended"))
    cluster.submit(mended, "--name", "replayed")
    laptop = cluster.client(cluster.new_token("replayer", "viewer")).given(
        ORCHESTRATOR_HOME=folder / "home", JOURNAL=(journal := folder / "journal")
    )
    before = stored(cluster)
    yield SimpleNamespace(
        run=run, tasks=tasks, mended=mended, laptop=laptop, connections=connections, journal=journal
    )
    assert stored(cluster) == before and all(before[:-1])


@pytest.mark.parametrize("task", KINDS)
def test_it_fails_as_it_did_and_passes_on_mended_code(night, task):
    cause, value = KINDS[task]
    replay = ("tasks", "replay", DAG, RUN, task, "--connections", night.connections, "--json")
    failed = night.laptop(*replay, code=1).json
    assert (failed["state"], failed["return_value"]) == ("failed", None)
    assert cause in failed["reason"] and failed["reason"] == night.tasks[task]["reason"]

    passed = night.laptop(*replay, "--dags", night.mended)
    assert passed.json | {"state": "success", "return_value": value, "reason": None} == passed.json
    assert "Installing" not in passed.err  # the same lock, and so the same environment
    assert not night.journal.exists()


def test_a_test_calls_the_callbacks_listeners_and_backend_that_a_replay_does_not(night, tmp_path):
    journal = tmp_path / "journal"
    laptop = night.laptop.given(JOURNAL=journal, AIRFLOW__CORE__XCOM_BACKEND="heard.Backend")
    project = shutil.copytree(night.mended.parent, tmp_path / "with nothing to install")
    lines = (file := project / "dags" / "bad_night.py").read_text().splitlines(keepends=True)
    file.write_text("".join(line for line in lines if "SQLExecuteQueryOperator" not in line))
    code = ("--dags", project / "dags", "--no-install")
    laptop("tasks", "replay", DAG, RUN, "plain", *code)
    assert not journal.exists()
    laptop("tasks", "test", DAG, "extract", *code)
    assert set(journal.read_text().split()) == {"starting", "running", "callback", "stored"}


def test_the_command_that_explain_gives_stops_in_pdb_on_a_terminal(night):
    advice = night.laptop("tasks", "explain", DAG, RUN, "mapped").out
    command = advice.partition("To debug it on your machine: orchestrator ")[2].splitlines()[0]
    assert command == f"tasks replay {DAG} {RUN} 'mapped[1]'"
    with OnTerminal(night.laptop, *command.replace("'", "").split(), "--pdb") as terminal:
        assert "currencies.py(9)convert()" in terminal.until("(Pdb) ")
        assert "'currency': 'CHF'" in terminal.ask("p order")
        assert "bad_night.py" in terminal.ask("up")
        assert "2025, 3, 1" in terminal.ask("p ti.dag_run.logical_date")
        terminal.type("q\n")
        assert terminal.exit_code() == 1
    assert "mapped[1] ended as failed: KeyError: 'CHF'" in terminal.screen


def test_a_connection_comes_from_this_machine_or_is_named(night):
    done = night.laptop("tasks", "replay", DAG, RUN, "provider", "--json", code=1)
    assert "--connections FILE, or set AIRFLOW_CONN_REPLAYED_STOCK" in done.json["reason"]


def test_an_earlier_try_is_replayed_by_its_number(night):
    replay = ("tasks", "replay", DAG, "2025-03-01", "plain", "--dags", night.mended, "--json")
    assert night.laptop(*replay, "--attempt", 1).json["return_value"][3] == 1
    assert "has no try 3" in night.laptop(*replay, "--attempt", 3, code=2).err
    assert "the failed mapped[1]" in night.laptop(*replay[:4], "mapped", code=2).err
