"""Which files are found, and which version of Airflow each follows."""

import pytest

from orchestrator.core.spec.dag import Dialect, DialectChoice
from orchestrator.protocol.jobs import Discover
from orchestrator.runtime.loading.dialects import pinned
from orchestrator.runtime.loading.discovery import discover

NEUTRAL = "from airflow import DAG\n"
NEW = "from airflow.sdk import DAG\n"
OLD = NEUTRAL + "DAG('x', schedule_interval=None)\n"


@pytest.fixture
def found(new_folder):
    def find(files, root=".", target=".", **options):
        path = new_folder(files).path / root
        return discover(Discover(str(path), target, **options)).files

    return find


@pytest.mark.parametrize(
    ("line", "version"),
    [
        ("from airflow.providers.standard.operators.bash import BashOperator", 3),
        ("from airflow import sdk", 3),
        ("import airflow.sdk; DAG('x', schedule_interval=None)", 3),
        ("from airflow.operators.dummy import DummyOperator", 2),
        ("from airflow.operators import bash_operator", 2),
        ("airflow.utils.dates.days_ago(1)", 2),
        ("Op(provide_context=True)", 2),
        ("Op(trigger_rule='none_failed_or_skipped')", 2),
        ("Op(command='load {{ next_ds }}')", 2),
        ("day = context['execution_date']", 2),
    ],
)
def test_a_file_gives_its_version_away(found, line, version):
    choice = found({"a.py": NEUTRAL + line})["a.py"]
    assert (choice.version, choice.guessed) == (version, False)


@pytest.mark.parametrize(
    "line",
    ["# from airflow.sdk import DAG", "Pool(concurrency=3)", "x = '{{ params.execution_date }}'"],
)
def test_a_likeness_is_no_evidence(found, line):
    assert found({"a.py": NEUTRAL + line})["a.py"].guessed


@pytest.mark.parametrize(
    ("pin", "version"),
    [
        ("apache-airflow==3.1.0", 3),
        ("Apache_Airflow[celery]~=3.0  # ours", 3),
        ("apache-airflow>=3", 3),
        ("apache-airflow>=2.7,<3", 2),
        ("apache-airflow==2.*", 2),
        ("apache-airflow==1.10.15", 2),
    ],
)
def test_a_pin_beside_the_root_beats_the_file(found, pin, version):
    files = {"dags/a.py": OLD if version == 3 else NEW, "requirements.txt": f"-r x.txt\n{pin}\n"}
    choice = found(files, root="dags")["a.py"]
    assert choice.version == version and "requirements.txt" in choice.reason


@pytest.mark.parametrize("pin", ["apache-airflow>=2.7", "apache-airflow-providers-http==2.1"])
def test_a_requirement_that_allows_both_decides_nothing(found, pin):
    assert found({"a.py": NEW, "requirements.txt": pin})["a.py"].version == 3


def test_the_flag_beats_a_pin_which_beats_the_last_submission_which_beats_the_file(found):
    earlier = {"a.py": DialectChoice(Dialect.AIRFLOW_2, "")}
    pinned = {"a.py": NEW, "requirements.txt": "apache-airflow==3.1.0"}
    assert found({"a.py": NEW}, earlier=earlier)["a.py"].version == 2
    assert found(pinned, earlier=earlier)["a.py"].version == 3
    assert found(pinned, dialect=Dialect.AIRFLOW_2)["a.py"].version == 2


def test_a_silent_file_follows_its_neighbours_only_if_they_agree(found):
    agreed = found({"a.py": NEUTRAL, "sub/b.py": NEW}, target="a.py")["a.py"]
    split = found({"a.py": NEUTRAL, "b.py": NEW, "c.py": OLD})["a.py"]
    assert [(each.version, each.guessed) for each in (agreed, split)] == [(3, True), (2, True)]


def test_ignored_leftovers_do_not_outvote_the_files_in_use(found):
    files = {"a.py": NEUTRAL, "b.py": NEW, "old/c.py": OLD, ".airflowignore": "**/old/"}
    assert {name: each.version for name, each in found(files).items()} == {"a.py": 3, "b.py": 3}


def test_airflow_2_ignores_by_regular_expression(found):
    names = ["a.py", "draft_1.py", "team/my_draft_2.py", "team/b.py", "team/c.py", "lib/d.py"]
    rules = {".airflowignore": "draft_\\d  # not ready\r\n^lib\r\n", "team/.airflowignore": "c.py"}
    assert set(found({**dict.fromkeys(names, OLD), **rules})) == {"a.py", "team/b.py"}


def test_airflow_3_ignores_by_glob(found):
    names = ["a.py", "x_draft.py", "team/y_draft.py", "team/keep_draft.py", "lib/d.py", "libs.py"]
    rules = {".airflowignore": "*_draft.py\nlib/\n", "team/.airflowignore": "!keep_*"}
    expected = {"a.py", "team/keep_draft.py", "libs.py"}
    assert set(found({**dict.fromkeys(names, NEW), **rules})) == expected


def test_only_files_that_may_hold_dags_are_loaded(found):
    files = {
        "dags/a.py": NEUTRAL,
        "dags/own.py": "from orchestrator import DAG",
        "dags/util.py": "",
    }
    elsewhere = ["tests/t.py", "plugins/p.py", ".git/h.py", "env/x.py", "env/pyvenv.cfg"]
    assert set(found({**files, **dict.fromkeys(elsewhere, NEUTRAL)})) == {
        "dags/a.py",
        "dags/own.py",
    }


def test_a_link_back_to_the_root_is_followed_once(new_folder):
    root = new_folder({"a.py": NEUTRAL}).path
    (root / "loop").symlink_to(root)
    assert set(discover(Discover(str(root), ".")).files) == {"a.py"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_pin_is_seen_as_windows_saves_it(tmp_path, encoding):
    (file := tmp_path / "requirements.txt").write_text("apache-airflow==2.9.0\r\n", encoding)
    assert pinned(file).version == 2
