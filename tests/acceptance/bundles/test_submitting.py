import io
import stat
import zipfile

import pytest
from support.command import states, wait_for, write

from orchestrator.core import limits

ONE_STEP = 'with DAG(ID):\n    step("only", {})'


def result(cluster, probe, task="only"):
    return cluster.trigger(probe.dag_id).wait()["tasks"][task]["return_value"]


def test_it_says_which_dags_and_tasks_were_added_changed_and_removed(cluster, probe):
    first = probe.submit(cluster, 'with DAG(ID):\n    step("kept"), step("tuned"), step("dropped")')
    assert f"{probe.dag_id}  added   kept, tuned, dropped" in first.out
    body = 'with DAG(ID):\n    step("kept"), step("tuned", retries=2), step("fresh")'
    assert "added fresh; changed tuned; removed dropped" in probe.submit(cluster, body).out
    assert "unchanged" in probe.submit(cluster, body).out
    assert f"{probe.dag_id}    removed" in probe.submit(cluster, 'dag = DAG(ID + "_2")').out
    assert "no longer in its bundle" in cluster.cli("dags", "trigger", probe.dag_id, code=2).err


def test_a_submission_with_a_load_error_changes_nothing(cluster, probe):
    probe.submit(cluster, ONE_STEP.format(1))
    probe.write(ONE_STEP.format(2))
    write(probe.bundle / "broken.py", "from airflow import DAG\n\nDAG(“quoted”)")
    assert "broken.py:3" in cluster.cli("submit", probe.bundle, "--name", probe.dag_id, code=2).err
    assert result(cluster, probe) == 1


def test_a_run_finishes_on_the_code_that_it_started_with(cluster, probe):
    probe.hold("first")
    run = probe.start(cluster, 'with DAG(ID):\n    step("first") >> step("second", "old")')
    probe.wait_for("start")
    probe.submit(cluster, 'with DAG(ID):\n    step("second", "new")')
    probe.release()
    assert run.wait()["tasks"]["second"]["return_value"] == "old"
    assert result(cluster, probe, "second") == "new"


def test_each_rollback_goes_one_version_further_back(cluster, probe):
    for number in (1, 2, 3):
        probe.submit(cluster, ONE_STEP.format(number))
    for wanted in (2, 1):
        cluster.cli("dags", "rollback", probe.dag_id)
        assert result(cluster, probe) == wanted
    assert "no earlier version" in cluster.cli("dags", "rollback", probe.dag_id, code=2).err
    cluster.cli("dags", "rollback", probe.dag_id, "--to", "3")
    assert result(cluster, probe) == 3
    probe.submit(cluster, ONE_STEP.format(2))
    cluster.cli("dags", "rollback", probe.dag_id)
    assert result(cluster, probe) == 3


def test_teams_cannot_overwrite_each_other_until_an_admin_transfers(cluster, tmp_path):
    def submit(team, dag_id, code=0):
        folder = tmp_path / team / "dags"
        write(folder / "one.py", f"from airflow.sdk import DAG\ndag = DAG({dag_id!r})")
        return clients[team]("submit", folder, code=code)

    clients = {t: cluster.client(cluster.new_token(t, "operator")) for t in ("north", "south")}
    submit("north", "north_dag")
    submit("south", "south_dag")
    assert {"north_dag", "south_dag"} <= {
        d["dag_id"] for d in cluster.cli("dags", "list", "--json").json
    }
    assert "bundle 'dags' of 'north'" in submit("south", "north_dag", code=2).err
    assert "the team 'north'" in clients["south"]("dags", "rollback", "north_dag", code=2).err
    clients["south"]("dags", "transfer", "north_dag", "south/dags", code=2)

    cluster.cli("dags", "transfer", "north_dag", "south/dags")
    submit("south", "north_dag")
    assert "of 'south'" in submit("north", "north_dag", code=2).err
    cluster.cli("bundles", "transfer", "south/dags", "west")
    assert cluster.api("GET", "/dags/north_dag")["team"] == "west"


def test_a_graph_follows_a_variable_that_it_read_and_a_reload(cluster, probe):
    def tasks():
        return list(cluster.api("GET", f"/dags/{probe.dag_id}")["tasks"])

    write(probe.folder / "name", "before")
    body = """
        with DAG(ID):
            step(Variable.get(ID, default="unset")), step(open(FOLDER + "/name").read())
    """
    probe.submit(cluster, body)
    assert tasks() == ["unset", "before"]
    cluster.cli("variables", "set", probe.dag_id, "set")
    wait_for(lambda: tasks() == ["set", "before"], "the new graph")
    write(probe.folder / "name", "after")
    cluster.cli("dags", "reload", probe.dag_id)
    assert tasks() == ["set", "after"]

    cluster.cli("variables", "set", probe.dag_id, "not a task id")
    wait_for(lambda: cluster.api("GET", f"/dags/{probe.dag_id}")["problem"], "the problem to show")
    assert tasks() == ["set", "after"]
    cluster.cli("dags", "unpause", probe.dag_id)
    assert "Loading it again failed" in cluster.api("GET", f"/dags/{probe.dag_id}")["problem"]
    cluster.cli("variables", "set", probe.dag_id, "set")
    wait_for(lambda: not cluster.api("GET", f"/dags/{probe.dag_id}")["problem"], "it to be mended")


def test_a_deleted_dag_returns_with_a_submission_and_not_with_a_reload(cluster, probe):
    body = """
        with DAG(ID):
            step(Variable.get(ID, default="unset"))
        unwanted = DAG(ID + "_unwanted")
    """
    probe.submit(cluster, body)
    cluster.cli("dags", "delete", f"{probe.dag_id}_unwanted", "--yes")
    for name in ("once", "twice"):
        cluster.cli("variables", "set", probe.dag_id, name)
        wait_for(lambda name=name: name in cluster.api("GET", f"/dags/{probe.dag_id}")["tasks"])
        assert len(cluster.api("GET", "/dags", search=probe.dag_id)) == 1
    probe.submit(cluster, body)
    assert len(cluster.api("GET", "/dags", search=probe.dag_id)) == 2

    cluster.cli("dags", "delete", f"{probe.dag_id}_unwanted", "--yes")
    cluster.submit(probe.write('moved = DAG(ID + "_unwanted")'))
    cluster.cli("dags", "reload", probe.dag_id)


def test_a_reload_that_misses_a_variable_is_mended_by_setting_it(cluster, probe):
    def shown():
        return cluster.api("GET", f"/dags/{probe.dag_id}")

    body = """
        with DAG(ID):
            step(Variable.get(ID + "_name") if Variable.get(ID, default=None) else "plain")
    """
    probe.submit(cluster, body)
    cluster.cli("variables", "set", probe.dag_id, "on")
    assert f"{probe.dag_id}_name" in wait_for(lambda: shown()["problem"], "the problem")
    cluster.cli("variables", "set", f"{probe.dag_id}_name", "named")
    wait_for(lambda: "named" in shown()["tasks"], "the new graph")


LISTING = """
    @task
    def only():
        top = os.path.dirname(__file__)
        found = (os.path.join(at, name) for at, _, names in os.walk(top) for name in names)
        return sorted(os.path.relpath(path, top) for path in found)
    with DAG(ID):
        only()
"""


def test_secrets_and_what_git_ignores_stay_at_home(cluster, probe):
    for name in (
        ".env",
        ".env.prod",
        ".git/config",
        "big.csv",
        "sql/big.csv",
        "sql/keep.csv",
        "old/x.py",
    ):
        write(probe.bundle / name, "import airflow; a DAG that does not load")
    write(probe.bundle / ".gitignore", "\ufeff*.csv\r\n")
    write(probe.bundle / "sql/.gitignore", "!keep.csv")
    write(probe.bundle / ".airflowignore", "old")
    probe.submit(cluster, LISTING)
    uploaded = {name for name in result(cluster, probe) if not name.endswith("ignore")}
    assert uploaded == {"pipeline.py", "probe.py", "probe.txt", "sql/keep.csv", "old/x.py"}


def test_a_single_file_takes_only_what_it_names(cluster, probe):
    write(probe.bundle / "diary.txt", "private")
    write(probe.bundle / "other.py", "import airflow; a DAG that does not load")
    cluster.submit(probe.write(LISTING))
    assert result(cluster, probe) == ["pipeline.py", "probe.py", "probe.txt"]


def test_a_link_is_followed_inside_the_folder_and_refused_if_it_leaves(cluster, probe):
    (probe.bundle / "alias.txt").symlink_to("probe.txt")
    (probe.bundle / "loop").symlink_to(".")
    probe.submit(cluster, LISTING)
    assert "alias.txt" in result(cluster, probe)
    (probe.bundle / "out").symlink_to(probe.folder / "journal")
    assert "outside the bundle" in cluster.cli("submit", probe.bundle, code=2).err


def archive(*members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        for name, data in members:
            file.writestr(name, data)
    return buffer.getvalue()


def link(name):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: archive(("dags/../../x.py", "")), "stay inside"),
        (lambda: archive(("/dags/x.py", "")), "must be relative"),
        (lambda: archive((link("dags/x.py"), "../..")), "is a link"),
        (lambda: archive(("dags/a", ""), ("dags/a/b", "")), "both a file and a folder"),
        (lambda: archive(("other/x.py", "")), "holds no 'dags'"),
        (
            lambda: archive(*((f"dags/{n}", "") for n in range(limits.BUNDLE_FILES + 1))),
            "50,000 files",
        ),
        (lambda: archive(*((f"dags/{n}", bytes(limits.MB)) for n in range(501))), "500 MB"),
        (lambda: bytes(limits.BUNDLE_BYTES + 1), "100 MB"),
        (lambda: b"not a zip file", "not a readable zip"),
    ],
)
def test_a_bad_archive_is_refused_and_stores_nothing(cluster, make, words):
    response = cluster.request("POST", "/bundles/refused/versions?root=dags", data=make())
    assert response.status_code in (400, 413) and words in response.json()["detail"]
    assert not cluster.sql("SELECT 1 FROM bundles WHERE name = 'refused'")


def add_library(bundle, version):
    """A wheel inside the bundle, so that no registry is needed."""
    name = f"shared_library-{version}"
    wheel = archive(
        ("shared_library.py", f"VERSION = {version!r}"),
        (
            f"{name}.dist-info/METADATA",
            f"Metadata-Version: 2.1\nName: shared-library\nVersion: {version}\n"
            "Requires-Dist: apache-airflow",
        ),
        (f"{name}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any"),
        (f"{name}.dist-info/RECORD", ""),
    )
    (bundle / f"{name}-py3-none-any.whl").write_bytes(wheel)
    lines = ["--no-index", "--find-links .", "apache-airflow==3.3.2", f"shared-library=={version}"]
    write(bundle / "requirements.txt", "\r\n".join(lines))


def test_two_teams_with_clashing_requirements_resubmit_fail_mend_clear_and_finish(
    cluster, probe, tmp_path
):
    body = """
        import shared_library
        with DAG(ID):
            divide = task(lambda: {}, task_id="divide")()
            step("read", shared_library.VERSION) >> divide >> step("end")
    """
    one, two = (cluster.client(cluster.new_token(t, "operator")) for t in ("one", "two"))
    other = type(probe)(tmp_path / "other")
    for client, its_probe, version in ((one, probe, "1.0"), (two, other, "2.0")):
        add_library(its_probe.bundle, version)
        its_probe.write(body.format("1 / 0" if client is one else "1"))
        client("submit", its_probe.bundle)

    probe.hold("read")
    ids = (probe.dag_id, one("dags", "trigger", probe.dag_id).out.strip())
    probe.wait_for("start")
    probe.write(body.format("1 / 2"))
    one("submit", probe.bundle)
    probe.release()
    failed = one("runs", "show", *ids, "--wait", "--json", code=1).json
    assert states(failed) == {"read": "success", "divide": "failed", "end": "upstream_failed"}
    assert "ZeroDivisionError" in one("tasks", "logs", *ids, "divide").out

    assert "--latest" in one("tasks", "clear", *ids, "divide", "--downstream", "--yes").out
    one("runs", "show", *ids, "--wait", code=1)
    assert "version 2" in one("tasks", "clear", *ids, "divide", "-d", "-y", "--latest").out
    tasks = one("runs", "show", *ids, "--wait", "--json").json["tasks"]
    assert (tasks["read"]["return_value"], tasks["divide"]["return_value"]) == ("1.0", 0.5)
    theirs = two("dags", "trigger", other.dag_id, "--wait", "--json").json
    assert theirs["tasks"]["read"]["return_value"] == "2.0"


def test_requirements_that_cannot_be_installed_are_a_submit_error(cluster, probe):
    probe.write(ONE_STEP.format(1))
    write(probe.bundle / "requirements.txt", "--no-index\nno-such-library==1")
    error = cluster.cli("submit", probe.bundle, "--name", probe.dag_id, code=2).err
    assert "requirements.txt" in error and "no-such-library" in error
    assert cluster.request("GET", f"/dags/{probe.dag_id}").status_code == 404


def test_a_script_stays_runnable_and_companion_folders_come_along(cluster, tmp_path):
    write(tmp_path / "plugins" / "greeting.py", "WORD = 'hello'")
    write(tmp_path / "include" / "say", "#!/bin/sh\necho $1").chmod(0o755)
    body = """
        from pathlib import Path
        from airflow import DAG
        from airflow.operators.bash import BashOperator
        from greeting import WORD
        with DAG("with_companions", schedule=None):
            home = Path(__file__).parents[1]
            BashOperator(task_id="say", bash_command=f"{home}/include/say {WORD}")
    """
    cluster.submit(write(tmp_path / "dags" / "uses.py", body).parent)
    assert cluster.trigger("with_companions").wait()["tasks"]["say"]["return_value"] == "hello"
