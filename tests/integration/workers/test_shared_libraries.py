"""Files and versions share the libraries that they have in common, where no task could tell."""

import json
import math
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest
from support.command import wait_for, write

from orchestrator.core.spec.dag import Dialect, DialectChoice
from orchestrator.process import sandbox_protocol
from orchestrator.protocol.jobs import Parse, Source
from workers.sandbox import processes
from workers.sandbox.preloads import Preload
from workers.sandbox.sandbox import FOREVER, Sandbox
from workers.sandbox.supervisor import supervise

LIBRARIES = {
    "frames": "import os, time\nAT = time.time_ns()\nTHREADS = os.environ.get('THREADS')",
    "plots": "",
    "maps": "",
    "tuning": "import os\nos.environ['THREADS'] = '1'",
    "also_tuning": "import os\nos.environ['THREADS'] = '1'",
    "gets_home": "import os\nHOME = os.getenv('AIRFLOW_HOME')",
    "copies_all": "import os\nHOME = os.environ.copy().get('AIRFLOW_HOME')",
    "lists_all": "import os\nHOME = {**os.environ}.get('AIRFLOW_HOME')",
    "filters_all": "import os\nHOME = {k: v for k, v in os.environ.items()}.get('AIRFLOW_HOME')",
    "asks_airflow": "from airflow.configuration import AIRFLOW_HOME as HOME",
    "a_reader": "import os\nTHREADS = os.environ.get('THREADS')",
    "configurable": (
        "from importlib import import_module, util\n"
        "MODE = import_module('site_settings').MODE if util.find_spec('site_settings') else None"
    ),
    # What matters of NumPy: any call of `seed` drops the sequence that it began with.
    "numpy/__init__": "",
    "numpy/random": (
        "import sys, time\n"
        "mtrand = _rand = _bit_generator = sys.modules[__name__]\n"
        "AT = _seed_seq = _state = time.time_ns()\n"
        "def seed(n=None): globals().update(_seed_seq=None, _state=n or time.time_ns())\n"
        "def get_state(): return _state"
    ),
    "seeds": "import numpy.random\nnumpy.random.seed(7)",
    "fakes": "import random\nDICE = random.Random()",
    "fixes_fakes": "import fakes\nfakes.DICE.seed(7)",
    "extends_path": "import sys\nsys.path.append('/vendored')",
}
# In a fork server, where no bundle is on the path, it ends the first so many imports.
DOOMED = """
import os, sys
IS_PRELOADED = not any(folder.endswith("v1") for folder in sys.path)
if IS_PRELOADED:
    with open(__file__ + ".starts", "a") as file:
        STARTS = file.write("x") and file.tell()
    if STARTS <= {times}:
        {ending}
"""
LIBRARIES |= {
    "killed_once": DOOMED.format(times=1, ending="os.kill(os.getpid(), 9)"),
    "parent_killed_once": DOOMED.format(times=1, ending="os.kill(os.getpid(), 15)"),
    "killed_twice": DOOMED.format(times=2, ending="os.kill(os.getpid(), 9)"),
    "killed_always": DOOMED.format(times=99, ending="os.kill(os.getpid(), 9)"),
    "exits_once": DOOMED.format(times=1, ending="os._exit(1)"),
}


class Output(bytearray):
    on_output = bytearray.extend

    def on_notice(self, notice=None):
        pass

    on_tick = on_notice


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    for name, text in LIBRARIES.items():
        write(site / f"{name}.py", text)
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    with closing(
        Sandbox(site / "bytecode", variables={"PYTHONPATH": path}, is_long_lived=True)
    ) as sandbox:
        sandbox.allow_until(time.monotonic() + FOREVER)
        yield sandbox


@pytest.fixture(autouse=True)
def any_saving_counts(monkeypatch):
    """These libraries take no time to import, and would get few servers."""
    monkeypatch.setattr(processes, "_LEAST_SAVED_SECONDS", 0)


@pytest.fixture
def no_saving_counts(monkeypatch):
    monkeypatch.setattr(processes, "_LEAST_SAVED_SECONDS", math.inf)


@pytest.fixture
def value_of(sandbox, tmp_path):
    """Evaluates an expression in a file with these imports."""

    def load(expression, *libraries, version="v1"):
        imports = "".join(f"import {name}\n" for name in ("gc", "json", "os", "sys", *libraries))
        file = write(tmp_path / version / "dag.py", f"{imports}print(json.dumps({expression}))")
        source = Source(str(file.parent), file.name, DialectChoice(Dialect.AIRFLOW_3, ""))
        preload = Preload(libraries=libraries, root=source.root, dialect=Dialect.AIRFLOW_3)
        supervise(sandbox, sandbox.spawn(preload), Parse(source), output := Output())
        return json.loads(output.splitlines()[0])

    return load


def test_a_library_is_imported_once_for_many_files_and_versions(value_of):
    def imports():
        files = [("frames", "csv"), ("plots", "frames"), ("frames", "maps", "wave"), ("frames",)]
        return {value_of("frames.AT", *each, version=f"v{n}") for n, each in enumerate(files)}

    # It is imported again on each quarter of an hour, which one try may cross.
    assert len(imports()) == 1 or len(imports()) == 1


def test_numpy_is_shared_below_the_server_that_imported_it_and_keeps_a_librarys_seed(value_of):
    def of_files(expression):
        return {value_of(expression, "numpy.random", n, version=n) for n in ("csv", "wave")}

    assert len(of_files("numpy.random.AT")) == 1 or len(of_files("numpy.random.AT")) == 1
    assert len(of_files("numpy.random.get_state()") | of_files("numpy.random.get_state()")) == 4
    assert value_of("numpy.random.get_state()", "numpy.random", "seeds") == 7


def test_a_generator_is_seeded_anew_in_each_fork_unless_a_later_library_seeds_it(value_of):
    roll = "fakes.DICE.random()"
    assert value_of(roll, "fakes", "csv") != value_of(roll, "fakes", "csv")
    assert value_of(roll, "fakes", "fixes_fakes") == random.Random(7).random()


def test_a_file_finds_no_library_that_only_others_import(value_of):
    loaded = "[name for name in ('frames', 'maps', 'plots', 'wave') if name in sys.modules]"
    for libraries in [("frames", "maps", "wave"), ("frames", "plots"), ("plots",), ("frames",)]:
        assert value_of(loaded, *libraries) == list(libraries)


def test_a_library_sees_what_an_earlier_one_has_set(value_of):
    assert value_of("frames.THREADS", "frames", "plots") is None
    assert value_of("frames.THREADS", "tuning", "frames") == "1"
    assert value_of("frames.THREADS", "frames", "tuning") is None


def test_a_library_does_not_see_what_a_later_one_sets(value_of):
    value_of("1", "tuning", "maps")
    value_of("1", "tuning", "plots")
    assert value_of("a_reader.THREADS", "a_reader", "tuning") is None


@pytest.mark.parametrize("folder", ["", "dags", "config"])
def test_a_library_finds_an_optional_module_in_the_bundle_that_has_it(value_of, tmp_path, folder):
    if folder:
        (tmp_path / "v2" / "dags").mkdir(parents=True)
    write(tmp_path / "v2" / folder / "site_settings.py", "MODE = 'careful'")
    for libraries in [("configurable",), ("configurable", "csv")]:
        assert value_of("configurable.MODE", *libraries) is None
        assert value_of("configurable.MODE", *libraries, version="v2") == "careful"


@pytest.mark.parametrize("name", [name for name, text in LIBRARIES.items() if "HOME" in text])
def test_a_library_that_looks_for_the_bundle_finds_each_versions_own(value_of, tmp_path, name):
    for version in ("v1", "v2"):
        assert value_of(f"{name}.HOME", name, "frames", version=version) == str(tmp_path / version)


def test_what_a_library_adds_to_the_path_comes_after_the_bundle(value_of, tmp_path):
    assert value_of("sys.path[-2:]", "extends_path") == [str(tmp_path / "v1"), "/vendored"]


def test_user_code_finds_its_environment_and_the_collector_as_usual(value_of):
    assert value_of("type(os.environ) is os._Environ", "frames")
    assert value_of("[gc.unfreeze(), gc.collect() >= 0, gc.isenabled()]", "frames")[1:] == [1, 1]


def test_the_uses_of_a_librarys_objects_are_not_counted_where_python_allows(value_of):
    counts = "[sys.getrefcount(frames) for _ in range(2) for held in [[frames] * (1 + 9 * _)]]"
    with_one, with_ten = value_of(counts, "frames")
    assert with_ten - with_one == (0 if (3, 12) <= sys.version_info < (3, 15) else 9)


@pytest.mark.usefixtures("no_saving_counts")
def test_a_file_that_adds_only_quick_imports_gets_a_server_once_it_is_busy(value_of, monkeypatch):
    # What a server has made is frozen, and so not listed.
    is_preloaded = "all(each is not netrc for each in gc.get_objects())"
    monkeypatch.setattr(processes, "_USES_FOR_ANY_SAVING", 2)
    assert [value_of(is_preloaded, "frames", "netrc") for _ in range(3)] == [False, False, True]


@pytest.mark.usefixtures("no_saving_counts")
def test_a_file_without_a_server_still_has_its_libraries_imported_in_order(value_of):
    value_of("1", "frames", "plots")
    for _ in range(2):
        assert value_of("frames.THREADS", "also_tuning", "frames") == "1"


def test_a_server_that_is_quick_to_start_does_not_stay_when_it_is_idle(sandbox, value_of):
    server = psutil.Process(value_of("os.getppid()", "colorsys"))

    def has_gone():
        sandbox.allow_until(time.monotonic() + FOREVER)
        return not server.is_running()

    wait_for(has_gone)
    assert value_of("os.getppid()", "colorsys") != server.pid


@pytest.mark.parametrize("libraries", [("killed_once",), ("parent_killed_once", "csv")])
def test_a_server_that_is_killed_while_it_starts_is_started_again(value_of, libraries):
    assert value_of(f"{libraries[0]}.STARTS", *libraries) == 2


def test_a_server_that_is_killed_again_is_tried_after_a_pause(value_of, monkeypatch):
    for _ in range(2):
        assert value_of("open(killed_always.__file__ + '.starts').read()", "killed_always") == "xx"
    monkeypatch.setattr(processes, "_PAUSE_SECONDS", 0)
    assert not value_of("killed_twice.IS_PRELOADED", "killed_twice", "csv")
    assert value_of("killed_twice.STARTS", "killed_twice", "csv") == 3


def test_a_server_that_ends_by_itself_is_not_started_again(value_of, monkeypatch):
    monkeypatch.setattr(processes, "_PAUSE_SECONDS", 0)
    for _ in range(2):
        assert not value_of("exits_once.IS_PRELOADED", "exits_once")


def test_a_server_reports_an_end_ahead_of_the_orders_to_fork_that_wait(sandbox, value_of):
    process = psutil.Process(value_of("os.getppid()", "shelve"))
    server = sandbox._servers[Preload(libraries=("shelve",), dialect=Dialect.AIRFLOW_3)]
    with server.lock:
        (first,) = server.fork(sandbox_protocol.FORK)
        first.channel.recv(1)
        process.suspend()
        wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
        later = [each for _ in range(10) for each in server.fork(sandbox_protocol.FORK)]
        for child in process.children():
            child.kill()
        wait_for(lambda: {each.status() for each in process.children()} == {psutil.STATUS_ZOMBIE})
        process.resume()
    later[1].channel.recv(1)
    assert first.has_ended()
    for each in (first, *later):
        each.close()


def test_a_job_ends_at_once_if_its_server_is_killed_after_it_was_retired(sandbox, tmp_path):
    file = write(tmp_path / "dag.py", "import os, time\nprint(os.getppid())\ntime.sleep(100)")
    source = Source(str(tmp_path), file.name, DialectChoice(Dialect.AIRFLOW_3, ""))
    preload = Preload(libraries=("plots", "sched"), dialect=Dialect.AIRFLOW_3)
    child, output = sandbox.spawn(preload), Output()
    with ThreadPoolExecutor() as pool:
        ending = pool.submit(supervise, sandbox, child, Parse(source), output)
        wait_for(lambda: output.endswith(b"\n"))
        sandbox._servers[preload].close()
        psutil.Process(int(output)).kill()
        assert "killed along with" in ending.result(timeout=30)
