"""A file is loaded once for many attempts only if no task could tell."""

import os

import pytest
from support.command import write

FILE = """
import functools, operator, os, pkgutil, random, tempfile, time, uuid
from datetime import datetime, timedelta
import pendulum, psutil
from airflow.sdk import DAG, Variable, task
from helper import twice

MADE = {made}
CALLS = []

@task
def look(item):
    CALLS.append(item)
    return [repr(MADE), CALLS, len(psutil.Process().parents()), os.getpid()]

with DAG("sharing", start_date=pendulum.datetime(2024, 1, 1, tz="Europe/Berlin"), schedule="@daily",
         default_args={{"retry_delay": timedelta(minutes=1)}}, max_active_tasks=1):
    look.expand(item=list(range(twice(6))))
"""


@pytest.fixture
def look(orchestrator, tmp_path):
    def results(made, opaque_import=False):
        write(tmp_path / "helper.py", "def twice(n):\n    return 2 * n")
        write(tmp_path / "table.txt", "orders")
        text = FILE.format(made=made)
        if not opaque_import:
            text = text.replace(", psutil\n", "\n").replace(
                "    CALLS.a", "    import psutil\n    CALLS.a"
            )
        run = orchestrator.run(write(tmp_path / "sharing.py", text))
        return list(zip(*(task["return_value"] for task in run["tasks"].values()), strict=True))

    return results


def test_a_plain_file_is_shared_and_each_attempt_still_has_a_process_and_globals_of_its_own(look):
    _, calls, depths, pids = look("sorted({'b': 1, 'a': datetime(2024, 1, 1).strftime('%Y')})")
    assert depths[-1] == depths[0] + 1
    assert list(calls) == [[item] for item in range(12)] and len(set(pids)) == 12


@pytest.mark.parametrize(
    "made",
    [
        "uuid.uuid4()",
        "datetime.now()",
        "pendulum.now()",
        "random.Random().uniform(0, 1)",
        "functools.partial(time.time)()",
        "functools.partial(time.clock_gettime_ns, time.CLOCK_REALTIME)()",
        "operator.methodcaller('n' + 'ow')(datetime)",
        "next(map(random.Random.random, [random._inst]))",
        "list(map(os.urandom, [8]))",
        "tempfile.mkdtemp(dir=os.path.dirname(__file__))",
    ],
)
def test_what_differs_from_load_to_load_differs_from_attempt_to_attempt(look, made):
    assert len(set(look(made)[0])) == 12


@pytest.mark.parametrize(
    "made",
    [
        "open(__file__)",
        "Variable.get('key', None)",
        "print('loading')",
        "os.path.exists('x')",
        "functools.partial(time.strftime, '%H:%M')()",
        "next(iter(vars(time)['ct' + 'ime'], None))",
        "sorted(['x'], key=functools.partial(os.access, mode=0))",
        "list(map(__import__('pwd').getpwuid, [0]))",
        "pkgutil.get_data('helper', 'table.txt')",
        # Only newer Pythons renew it at a fork, so its values would prove nothing on the others.
        "__import__('threading').main_thread().native_id",
    ],
)
def test_a_file_that_touches_the_outside_is_not_shared(look, made):
    assert len(set(look(made)[2])) == 1


def test_a_file_that_imports_a_library_that_cannot_be_watched_is_not_shared(look):
    assert len(set(look("1", opaque_import=True)[2])) == 1


LIBRARIES = {
    "a native thread": """
        import _thread, time
        lock = _thread.allocate_lock()
        lock.acquire()
        _thread.start_new_thread(lambda: (time.sleep(0.5), lock.release()), ())
        use = lambda: lock.acquire(timeout=10)
    """,
    "an open file": "file = open(__file__)\nuse = file.readline",
    "a seeded generator": "import random\nuse = random.Random(1).random",
    "a seed for all": "import random\nrandom.seed(1)\nuse = random.random",
    "a setting": "import os\nHOME = os.environ.get('AIRFLOW_HOME')\nuse = lambda: HOME",
}
USES_LIBRARY = """
    import in_house
    from airflow.sdk import DAG, task
    with DAG("uses_library"):
        task(lambda n: in_house.use(), task_id="use").expand(n=[1, 2])
"""


def results_with(orchestrator, folder, library):
    write(folder / "site" / "in_house.py", library)
    path = os.pathsep.join(filter(None, [str(folder / "site"), os.environ.get("PYTHONPATH")]))
    run = orchestrator.run(
        write(folder / "code" / "uses.py", USES_LIBRARY), env={"PYTHONPATH": path}
    )
    return [task["return_value"] for task in run["tasks"].values()]


@pytest.mark.parametrize("library", LIBRARIES.values(), ids=LIBRARIES)
def test_a_library_behaves_as_if_each_attempt_had_imported_it(orchestrator, tmp_path, library):
    first, second = results_with(orchestrator, tmp_path, library)
    assert first and first == second


def test_a_library_that_looks_only_at_its_own_files_is_imported_once(orchestrator, tmp_path):
    library = "import os, time\nos.stat(__file__)\nAT = time.time_ns()\nuse = lambda: AT"
    # It is imported again on each quarter of an hour, which one try may cross.
    assert any(len(set(results_with(orchestrator, tmp_path, library))) == 1 for _ in range(2))


DRAWING_LIBRARIES = {
    "its own generator": "import random\nuse = random.Random().random",
    "an id": "import uuid\nID = uuid.uuid4().hex\nuse = lambda: ID",
    "an id from the clock": "import uuid\nID = uuid.uuid1().hex\nuse = lambda: ID",
    "a command": "import subprocess\nPID = subprocess.getoutput('echo $$')\nuse = lambda: PID",
    "a number": "from random import random\nN = random()\nuse = lambda: N",
    "its process": "import os\nPID = os.getpid()\nuse = lambda: PID",
    "a scratch folder": "import tempfile\nDIR = tempfile.TemporaryDirectory()\nuse = DIR.__repr__",
}


@pytest.mark.parametrize("library", DRAWING_LIBRARIES.values(), ids=DRAWING_LIBRARIES)
def test_a_library_draws_afresh_in_each_attempt(orchestrator, tmp_path, library):
    first, second = results_with(orchestrator, tmp_path, library)
    assert first != second


def test_a_preloaded_library_sees_the_version_of_airflow_that_the_file_follows(
    orchestrator, tmp_path
):
    library = "from importlib.metadata import version\nuse = version('apache-airflow').strip"
    assert {each[0] for each in results_with(orchestrator, tmp_path, library)} == {"3"}
