"""What a library read on import is never a minute old, nor of another day."""

import os
from datetime import UTC, datetime

import pytest
from support.command import write

# Every process reads the wall clock from a file, so that a task can move it for all.
CLOCK = """
import os, pathlib, time
time.time = lambda: float(pathlib.Path(os.environ["CLOCK"]).read_text())
"""
LIBRARY = """
import atexit, time
READ, IMPORT = time.time(), time.perf_counter_ns()
atexit.register(print, "the library flushed")
"""
DAG = """
    import os, pathlib
    import in_house
    from airflow.sdk import DAG, chain, task

    @task
    def look(then):
        draft = pathlib.Path(os.environ["CLOCK"] + ".new")
        draft.write_text(str(then))
        draft.replace(os.environ["CLOCK"])
        return [in_house.READ, in_house.IMPORT]

    with DAG("fresh"):
        chain(*[look(then) for then in {moments}])
"""


def moment(text):
    return datetime.fromisoformat(f"2030-01-01T{text}").replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("before", "after"),
    [("12:01:00", "12:02:00"), ("23:59:58", "00:00:00"), ("18:14:58", "18:15:00")],
    ids=["a minute", "the clock is set back", "midnight in Kathmandu"],
)
def test_a_library_is_imported_once_until_what_it_read_is_old(
    orchestrator, tmp_path, before, after
):
    before, after = moment(before), moment(after)
    write(tmp_path / "site" / "sitecustomize.py", CLOCK)
    write(tmp_path / "site" / "in_house.py", LIBRARY)
    clock = write(tmp_path / "site" / "clock", str(before))
    file = write(tmp_path / "code" / "fresh.py", DAG.format(moments=[before, after, after]))
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))

    done = orchestrator("run", file, "--json", env={"PYTHONPATH": path, "CLOCK": clock})

    first, second, third = (task["return_value"] for task in done.json["tasks"].values())
    assert first == second and first[0] == before
    assert third[0] == after
    assert done.err.count("the library flushed") == 3


def test_a_task_sees_the_file_that_the_task_before_it_wrote(orchestrator, tmp_path):
    setting = write(tmp_path / "setting", "old")
    write(tmp_path / "site" / "in_house.py", f"VALUE = open({str(setting)!r}).read()")
    dag = f"""
        import pathlib
        import in_house
        from airflow.sdk import DAG, task
        with DAG("reads"):
            setting = pathlib.Path({str(setting)!r})
            change = task(lambda: setting.write_text("new"), task_id="change")
            change() >> task(lambda: in_house.VALUE, task_id="read")()
    """
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    run = orchestrator.run(write(tmp_path / "code" / "reads.py", dag), env={"PYTHONPATH": path})
    assert run["tasks"]["read"]["return_value"] == "new"
