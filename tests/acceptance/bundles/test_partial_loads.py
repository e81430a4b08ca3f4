"""A submission or a Variable has only those files loaded that it can affect."""

import textwrap
import zipfile

import pytest
from support.command import wait_for
from support.team_folder import TeamFolder

NOTES_ITS_LOAD = """
import glob, importlib.util, os, pkgutil, sys
from pathlib import Path
HERE = Path(__file__).parent
with open({journal!r}, "a") as journal:
    journal.write("{name} ")
"""
BODIES = {
    "plain": "",
    "imports": "from helpers import words",
    "tries": "try:\n    import optional\nexcept ImportError:\n    pass",
    "extends": "sys.path.append(str(HERE / 'lib'))\nimportlib.util.find_spec('extra')",
    "reads": "(HERE / 'data' / 'tables.txt').read_text()",
    "tests": "os.path.exists(HERE / 'switch')",
    "globs": "glob.glob(f'{HERE}/data/*.yaml')",
    "nests": "list((HERE / 'teams').glob('*/config.yaml'))",
    "lists": "list(pkgutil.iter_modules([str(HERE / 'helpers')]))",
}


class Loads(TeamFolder):
    """A `dags` folder whose files note each time that they are run."""

    def __init__(self, cluster, parent):
        super().__init__(cluster, parent)
        self.path, self._journal = self.path.with_name("dags"), parent / "journal"

    def noting(self, name, body="", arguments="", task="EmptyOperator(task_id='only')"):
        start = NOTES_ITS_LOAD.format(journal=str(self._journal), name=name)
        dag = f"\nwith DAG('ID_{name}', {arguments}):\n    {task}\n"
        return self.dags(**{name: start + textwrap.dedent(body) + dag})

    def since_last_asked(self):
        names = set(self._journal.read_text().split()) if self._journal.exists() else set()
        self._journal.unlink(missing_ok=True)
        return names

    def loaded_by_submit(self, **query):
        self.since_last_asked()
        self.last = self.submit(root="dags", **query)
        assert self.last["state"] in ("accepted", "unchanged"), self.last
        return self.since_last_asked()

    def versions(self, name, **query):
        listed = self.cluster.api("GET", f"/dags/{self.name}_{name}/versions", **query)
        return [each["version"] for each in listed]

    def stored_specs(self):
        query = "SELECT count(DISTINCT spec_id) FROM dag_versions WHERE dag_id LIKE %s"
        return self.cluster.sql(query, f"{self.name}%")[0][0]


@pytest.fixture
def folder(cluster, tmp_path):
    return Loads(cluster, tmp_path)


def test_a_file_is_loaded_again_only_if_something_that_it_looked_at_has_changed(folder):
    for name, body in BODIES.items():
        folder.noting(name, body)
    for name in ("helpers/__init__.py", "helpers/words.py", "data/tables.txt", "teams/a/notes"):
        folder.file(name, "")
    assert folder.loaded_by_submit() == BODIES.keys()
    for files, affected in (
        ({}, set()),
        ({"README.md": "", "unused.py": ""}, set()),
        ({"helpers/words.py": "A = 1", "switch": ""}, {"imports", "tests"}),
        ({"optional/__init__.py": "", "data/new.yaml": ""}, {"tries", "globs"}),
        ({"lib/extra.py": "", "teams/a/config.yaml": ""}, {"extends", "nests"}),
        ({"helpers/more.py": "", "data/tables.txt": "orders"}, {"lists", "reads", "globs"}),
    ):
        for name, text in files.items():
            folder.file(name, text)
        assert folder.loaded_by_submit() == affected, files
    for name in ("switch", "data/new.yaml", "plain.py"):
        (folder.path / name).unlink()
    assert folder.loaded_by_submit() == {"tests", "globs"}
    assert folder.changes(folder.last)["ID_plain"]["change"] == "removed"
    assert folder.stored_specs() == len(BODIES)


def test_plugins_policies_the_dialect_and_a_reload_reach_every_file(folder):
    folder.noting("one").noting("two").loaded_by_submit()
    policy = "def dag_policy(dag):\n    dag.tags = {{'{}'}}"
    for name, text in (
        ("../config/airflow_local_settings.py", policy.format("old")),
        ("../config/airflow_local_settings.py", policy.format("new")),
        ("../plugins/mine.py", "from airflow.plugins_manager import AirflowPlugin"),
    ):
        folder.file(name, text)
        assert folder.loaded_by_submit() == {"one", "two"}, name
    assert folder.dag("ID_one")["tags"] == ["new"]
    folder.again("reload", "ID_one")
    assert folder.since_last_asked() == {"one", "two"}
    assert folder.loaded_by_submit(airflow=2) == {"one", "two"}


def test_a_dag_that_was_not_loaded_runs_the_new_files_and_gets_no_version(folder):
    lazily = "task(lambda: __import__('late').WORD + (HERE / 'q.sql').read_text(), task_id='t')()"
    folder.noting("lazy", task=lazily).noting("edited")
    folder.noting("placed", arguments="description=__file__")
    folder.file("late.py", "WORD = 'old'"), folder.file("q.sql", "-1")
    folder.loaded_by_submit()
    assert folder.noting("edited", arguments="tags=['a']").loaded_by_submit() == {"edited"}
    assert folder.last["digest"] in folder.dag("ID_placed")["description"]
    assert folder.versions("edited") == folder.versions("lazy", whole_bundle=True) == [2, 1]
    assert folder.versions("lazy") == [1]

    folder.file("late.py", "WORD = 'new'"), folder.file("q.sql", "-2")
    assert not folder.loaded_by_submit()
    assert folder.results("ID_lazy")["t"].strip() == "new-2"
    assert folder.versions("lazy") == [3, 1]
    folder.again("rollback", "ID_lazy")
    assert folder.results("ID_lazy")["t"].strip() == "old-1"


def test_what_cannot_be_foreseen_is_always_loaded_and_a_refusal_wastes_no_load(folder, tmp_path):
    folder.noting("outside", f"os.path.exists('{tmp_path}/anything')")
    folder.noting("writes", "(HERE / 'made.txt').write_text('')")
    folder.noting("sound").noting("broken", "1 / 0")
    assert folder.submit(root="dags")["state"] == "rejected"
    assert folder.noting("broken").loaded_by_submit() == {"outside", "writes", "broken"}
    folder.dags(twin="with DAG('ID_sound'): EmptyOperator(task_id='a')")
    assert "defined in both" in folder.submit(root="dags")["errors"][0]["message"]


def test_native_code_may_have_read_any_data_file(folder):
    folder.noting("native", "import psycopg2").noting("plain").loaded_by_submit()
    assert folder.noting("plain", "A = 1").loaded_by_submit() == {"plain"}
    folder.file("settings.xml", "<a/>")
    assert folder.loaded_by_submit() == {"native"}


def test_a_changed_helper_in_a_zip_file_reaches_its_dag(folder):
    text = folder.noting("zipped", "import inner").path.joinpath("zipped.py").read_text()
    (folder.path / "zipped.py").unlink()
    folder.noting("other")
    for helper, affected in (("", {"zipped", "other"}), ("A = 1", {"zipped"})):
        with zipfile.ZipFile(folder.path / "team.zip", "w") as archive:
            archive.writestr("zipped.py", text)
            archive.writestr("inner.py", helper)
        assert folder.loaded_by_submit() == affected


def test_a_variable_has_only_its_readers_loaded(folder, cluster, tmp_path):
    def loaded_after(**values):
        folder.variables(**values)
        loading = "SELECT 1 FROM versions v JOIN bundles b ON b.id = bundle_id WHERE name = %s"
        wait_for(lambda: not cluster.sql(f"{loading} AND state = 'loading'", folder.name))
        return folder.since_last_asked()

    folder.noting("plain").noting("outside", f"os.path.exists('{tmp_path}/anything')")
    folder.noting("shaped", arguments="tags=[Variable.get('ID_tag', 'none')]")
    folder.noting("idle", "Variable.get('ID_cursor', None)").loaded_by_submit()
    assert loaded_after(ID_cursor="1") == {"idle"}
    assert folder.versions("idle", whole_bundle=True) == [1]
    assert loaded_after(ID_tag="new") == {"shaped"}
    assert folder.dag("ID_shaped")["tags"] == ["new"]
    assert (folder.versions("shaped"), folder.versions("plain")) == ([2, 1], [1])
    assert folder.stored_specs() == 5
    assert folder.noting("plain", "A = 1").loaded_by_submit() == {"plain", "outside"}
    assert loaded_after(ID_tag="newer") == {"shaped"}


def test_a_submission_renews_what_a_file_makes_of_the_clock(folder):
    folder.file("dates.py", "import time\ndef stamp():\n    return str(time.time())")
    folder.noting("starts", arguments="start_date=datetime.now(UTC) - timedelta(days=1)")
    folder.noting("helped", "import dates", "description=dates.stamp()")
    folder.noting("later", "def work():\n    return datetime.now()", task="task(work)()")
    folder.noting("shaped", arguments="tags=[Variable.get('ID_tag', 'none')]").loaded_by_submit()
    first = folder.dag("ID_helped")["description"]
    assert folder.noting("new").loaded_by_submit() == {"new", "starts", "helped"}
    assert folder.dag("ID_helped")["description"] > first
    folder.variables(ID_tag="new")
    wait_for(lambda: folder.dag("ID_shaped")["tags"] == ["new"])
    assert folder.since_last_asked() == {"shaped"}


def test_the_functions_that_are_watched_behave_as_their_originals(folder):
    body = """
        import pickle
        from importlib.machinery import PathFinder

        class Finder(PathFinder):
            stat, lstat = os.stat, os.lstat

        sys.meta_path.append(Finder())
        assert importlib.util.find_spec("not_installed") is None
        assert Finder().stat(__file__) and Finder().lstat(__file__)
        assert os.stat in os.supports_follow_symlinks and os.access in os.supports_dir_fd
        assert os.lstat.__name__ == "lstat" and pickle.loads(pickle.dumps(os.lstat))(__file__)
    """
    assert folder.noting("hooked", body).loaded_by_submit() == {"hooked"}


@pytest.mark.parametrize(
    ("reading", "is_shared"), [("pass", True), ("os.listdir('/var')", False)], ids=["only", "also"]
)
def test_the_load_before_a_run_shares_imports_if_the_file_reads_only_variables(
    folder, cluster, tmp_path, reading, is_shared
):
    body = f"""
        with open({str(tmp_path / "imported")!r}, "a") as imported:
            imported.write(f"{{'sqlalchemy' in sys.modules}} ")
        import sqlalchemy
        from airflow.sdk import Variable
        SIZE = int(Variable.get({folder.name!r}, default=1))
        {reading}
    """
    tasks = "[task(lambda: None, task_id=f't{n}')() for n in range(SIZE)]"
    moving = "start_date=datetime.now(UTC) - timedelta(days=1)"
    folder.noting("sized", body, moving, tasks).loaded_by_submit()

    def tasks_of_a_run():
        ended = cluster.trigger(f"{folder.name}_sized").wait()
        assert ended["state"] == "success"
        return len(ended["tasks"])

    (tmp_path / "imported").unlink()
    assert tasks_of_a_run() == 1 and folder.versions("sized") == [1]
    assert ("False" not in (tmp_path / "imported").read_text()) is is_shared
    if is_shared:
        cluster.cli("variables", "set", folder.name, 2)
        assert tasks_of_a_run() == 2
