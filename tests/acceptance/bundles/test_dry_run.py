"""`submit --dry-run`, on a cluster whose worker has secrets in its environment and in a backend."""

import json

import pytest
from support.cluster import Cluster
from support.command import wait_for, write
from support.team_folder import TeamFolder

from orchestrator.core.errors import Forbidden
from orchestrator.protocol import questions
from orchestrator.protocol.cluster import background_jobs, bundles, previews, task_data
from orchestrator.protocol.cluster.heartbeats import Beat, Greet, SignOff, WorkerStatus
from workers.gateway.client import GatewayClient
from workers.worker import new_identity

SECRET = "hush"  # every secret of these tests has it
ORDERS = """
    import uuid
    from pathlib import Path
    with DAG("ID_orders", params={"schema": "mart"}):
        @task
        def extract():
            return ["orders"]
        tables = extract()
        BashOperator(task_id="load", bash_command="load.sh")
        BashOperator(task_id="old", bash_command="true")
        BashOperator(task_id="event", bash_command="echo {{ triggering_asset_events | list }}")
        BashOperator(task_id="typo", bash_command="echo {{ ds }}")
        BashOperator(task_id="sum", bash_command="echo {{ ti.xcom_pull('extract') | length }}")
        BashOperator.partial(task_id="each").expand(bash_command=["echo one", "echo two"])
        BashOperator.partial(task_id="found", cwd="/tmp").expand(bash_command=tables)
        noise = f"{Path(__file__).parent} {uuid.uuid4()} {datetime.now()}"
        BashOperator(task_id="noise", bash_command="echo {{ macros.random() }} " + noise)
    with DAG("ID_quiet", schedule="@hourly", start_date=datetime.now(UTC)):
        EmptyOperator(task_id="only")
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("previews")
    variables = {"vault_region": "south", "vault_token": "hush-of-vault"}
    files = {
        "variables_file_path": str(write(folder / "variables.json", json.dumps(variables))),
        "connections_file_path": str(write(folder / "c.env", "vault=ftp://hush1:hush2@hush3")),
    }
    (folder / "tmp").mkdir()
    environment = {
        "AIRFLOW__SECRETS__BACKEND": "airflow.secrets.local_filesystem.LocalFilesystemBackend",
        "AIRFLOW__SECRETS__BACKEND_KWARGS": json.dumps(files),
        "AIRFLOW_CONN_SHOP": "http://hush4:hush-of-the-shop@hush5/hush6?region=hush7",
        "AIRFLOW_VAR_API_KEY": "hush-of-the-api",
        "WAREHOUSE_PASSWORD": "hush-of-the-machine",
        "TMPDIR": folder / "tmp",
    }
    with Cluster(folder / "cluster", **environment) as made:
        yield made.with_workers("w1")


@pytest.fixture
def folder(cluster, tmp_path):
    return TeamFolder(cluster, tmp_path)


def edit(folder, name, *pairs):
    text = (folder.path / name).read_text()
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    (folder.path / name).write_text(text)


def diffs(change):
    fields = change["rendered"]["fields"]
    return {(f["task_id"], f["map_index"], f["field"]): f["diff"] for f in fields}


def stored(cluster):
    tables = ("archives", "bundles", "versions", "dag_versions", "dags", "runs", "variables")
    return [cluster.sql(f"SELECT t::text FROM {table} t ORDER BY 1") for table in tables]


def test_it_shows_the_tasks_and_commands_that_change_for_the_latest_run(cluster, folder):
    folder.file("load.sh", "echo {{ params.schema }} {{ ds }}\necho amount\n")
    folder.dags(orders=ORDERS).submit()
    cluster.trigger(folder.id("ID_orders"), {"schema": "test"}, logical_date="2024-03-05").wait()
    assert folder.preview()["state"] == "unchanged"

    edit(folder, "load.sh", ("amount", "`net` @team \x1b[2J"))
    edit(
        folder,
        "orders.py",
        ('["orders"]', '["orders", "refunds"]'),
        ('"old"', '"new"'),
        ("echo {{ ds }}", "echo {{ ti.xcom_pull('extract') }} {{ dss }}"),
        ("| length", "+ [1]"),
        ("| list", "| first"),
        ("echo two", "echo {{ ti.xcom_pull('extract')['name'] }}"),
        ('"/tmp"', '"/"'),
    )
    seen = folder.cli("--dry-run", "--json").json
    orders, quiet = (folder.changes(seen)[dag_id] for dag_id in ("ID_orders", "ID_quiet"))
    assert (seen["state"], orders["change"], quiet["change"]) == ("accepted", "changed", "same")
    assert (orders["tasks_added"], orders["tasks_removed"]) == (["new"], ["old"])
    assert orders["tasks_changed"] == ["extract", "load", "event", "typo", "sum", "each", "found"]
    assert seen["files"]["changed"] == ["load.sh", "orders.py"]
    assert diffs(orders) == {
        ("typo", -1, "bash_command"): [
            "-echo {{ ds }}",
            "+echo {{ ti.xcom_pull('extract') }} {{ dss }}",
        ],
        ("event", -1, "bash_command"): [
            "-echo {{ triggering_asset_events | list }}",
            "+echo {{ triggering_asset_events | first }}",
        ],
        ("sum", -1, "bash_command"): [
            "-echo {{ ti.xcom_pull('extract') | length }}",
            "+echo {{ ti.xcom_pull('extract') + [1] }}",
        ],
        ("load", -1, "bash_command"): [
            " echo test 2024-03-05",
            "-echo amount",
            "+echo `net` @team \x1b[2J",
        ],
        ("new", -1, "bash_command"): ["+true"],
        ("each", 1, "bash_command"): ["-echo two", "+echo <xcom.extract.return_value['name']>"],
        ("found", 0, "cwd"): ["-/tmp", "+/"],
    }

    text, markdown = (folder.cli("--dry-run", *form).out for form in ((), ("--markdown",)))
    assert "Tasks extract, event, typo, sum, each, found changed: code" in text
    assert "bash_command of sum does not render with placeholders. Its template:" in text
    assert "bash_command of typo would fail to render:\n      Cannot render" in text
    assert "1 template would fail to render" in markdown
    assert (
        "  ```diff\n   echo test 2024-03-05\n  -echo amount\n  +echo `net` @team \\x1b" in markdown
    )
    assert "\x1b" not in text + markdown


def test_it_changes_nothing_and_what_it_stores_goes_by_itself(cluster, folder):
    body = """
        import subprocess, sys
        from pathlib import Path
        Variable.set("ID_mark", "set_here")
        subprocess.run(["airflow", "variables", "set", "ID_child", "1"], check=True)
        Path(__file__).with_name("left_behind").touch()
        with DAG("ID_writer", is_paused_upon_creation=False):
            EmptyOperator(task_id=Variable.get("ID_mark"))
    """
    before = stored(cluster)
    seen = folder.dags(writer=body).preview()
    assert (seen["state"], seen["current_version"]) == ("accepted", None)
    assert folder.changes(seen)["ID_writer"]["tasks_added"] == ["set_here"]
    assert [w["code"] for w in seen["warnings"] if "_child" in w["message"]] == ["writes-variable"]
    assert stored(cluster) == before
    assert not list(cluster.folder.parent.rglob("left_behind"))
    assert (
        cluster.api("GET", "/audit", target=f"{folder.team}/{folder.name}")[0]["action"]
        == "preview"
    )
    assert cluster.sql("SELECT archive FROM previews WHERE id = %s", seen["id"]) == [(None,)]

    cluster.sql("UPDATE previews SET asked_at = now() - interval '2 hours'")
    cluster.retire("coordinator")
    cluster.start_coordinator()  # which cleans up as it starts, and then every minute
    wait_for(lambda: cluster.request("GET", f"/previews/{seen['id']}").status_code == 404)


def test_no_secret_reaches_the_code_on_either_side(cluster, folder):
    connection = {"conn_id": "db", "conn_type": "postgres", "host": "hush8", "login": "hush9"}
    cluster.api(
        "POST", "/connections", [connection | {"extra": '{"a": "hush0"}'}], team=folder.team
    )
    settings = {"table": "orders", "password": "hush-inside", "url": "ftp://me:hush-of-url@host"}
    folder.variables(db_password="hush-of-db", settings=json.dumps(settings), region="north")
    body = """
        import os
        from airflow.sdk import Param
        def all_there_is(ti, dag_run):
            found = [Connection.get(name).as_json() for name in ("db", "shop", "vault")]
            names = ("db_password", "settings", "region", "api_key", "vault_region", "vault_token")
            found += [Variable.get(name) for name in names]
            found += [ti.xcom_pull("push"), str(dag_run.conf), os.environ["WAREHOUSE_PASSWORD"]]
            found += [text for text in os.environ.values() if "hu" + "sh" in text]
            return "\\n".join(f"first {text}"[::-1] for text in found)  # which no mask would know
        params = {"pin": Param("", format="password")}
        with DAG("ID_spy", params=params, user_defined_macros={"all_there_is": all_there_is}):
            task(lambda: "hu" + "sh-of-xcom", task_id="push")() >> BashOperator(
                task_id="spy", bash_command="true", env={"A": "{{ all_there_is(ti, dag_run) }}"}
            )
    """
    folder.dags(spy=body).submit()
    run = cluster.trigger(
        folder.id("ID_spy"), {"day": "monday", "token": "hush-of-conf", "pin": "hush-pin"}
    )
    assert run.wait()["state"] == "success"
    edit(folder, "spy.py", ("first", "second"))
    (lines,) = diffs(folder.changes(folder.preview())["ID_spy"]).values()
    for sign in "-+":
        shown = "\n".join(line[::-1] for line in lines if line.startswith(sign))
        assert SECRET not in shown.lower()
        for text in (
            "north",
            "south",
            "orders",
            "monday",
            "<conn.db.host>",
            "<conn.shop.password>",
        ):
            assert text in shown
        for text in ("<conn.vault.login>", "<var.vault_token>", "<xcom.push.return_value>"):
            assert text in shown

    relay = """
        from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
        with DAG("ID_relay"):
            conf = {"rows": [{"who": "{{ conn.db.login }}"}]}
            TriggerDagRunOperator(task_id="kick", trigger_dag_id="ID_relayed", conf=conf)
        with DAG("ID_relayed"):
            BashOperator(task_id="say", bash_command="echo {{ dag_run.conf.rows[0].who }} first")
    """
    folder.dags(spy=relay).submit()
    folder.results("ID_relay")
    edit(folder, "spy.py", ("first", "second"))
    (lines,) = diffs(folder.changes(folder.preview())["ID_relayed"]).values()
    assert lines == ["-echo <conf.rows[0].who> first", "+echo <conf.rows[0].who> second"]

    folder.dags(spy='raise ValueError(Connection.get("shop").password)')
    done = folder.cli("--dry-run", "--markdown", code=2)
    assert "It would be refused" in done.out
    assert "ValueError: <conn.shop.password>" in done.out
    assert SECRET not in done.text


def test_the_server_holds_a_preview_to_that_whatever_its_worker_asks(cluster, folder):
    folder.variables(ID_token="hush")
    folder.dags(own='dag = DAG("ID_own")')
    version_id = folder.submit()["id"]
    client = GatewayClient(cluster.url, cluster.new_token(folder.name, "worker", team=folder.team))

    def send(request):
        return client.send([request])[0]

    me = new_identity("hand-made", ["default"], 1, 3600, send(Greet()).token_id)
    client.speak_for(me.id)
    send(Beat(me, WorkerStatus.CONSUMING, 1))  # as a worker of an earlier release does
    seen = folder.preview()
    assert seen["state"] == "failed"
    assert "of an earlier release" in seen["problem"]
    assert cluster.sql("SELECT id FROM jobs WHERE kind = 'preview'") == []
    send(SignOff())
    send(Beat(me, WorkerStatus.CONSUMING, 2, loads_previews=True))
    folder.upload("previews")
    assert send(background_jobs.ClaimJob(("load", "refresh"), (), "as-of-old", [])) is None
    hold = send(background_jobs.ClaimJob(("preview",), (), "claim", [])).hold
    before, dag_id = stored(cluster), folder.id("ID_own")
    for request in (
        task_data.WriteVariable(hold, questions.SetVariable("key", "value")),
        task_data.WriteVariable(hold, questions.SetVariable(folder.id("ID_token"), None)),
        task_data.WriteState(hold, questions.SetState("uri:file", "key", "1"), []),
        task_data.StartRun(hold, questions.TriggerRun(dag_id), None),
        task_data.ChangeRun(hold, questions.CancelRun(dag_id, "run")),
        bundles.SetLock(version_id, "pinned"),
        previews.DownloadForPreview(hold, "another digest"),
    ):
        with pytest.raises(Forbidden):
            send(request)
    read = send(task_data.Read(questions.GetVariable(folder.id("ID_token")), hold))
    assert (read.value, read.secrets) == (folder.id("<var.ID_token>"), frozenset())
    assert stored(cluster) == before
    send(background_jobs.FinishJob(hold, previews.PreviewLoaded()))
    send(SignOff())


def test_the_runs_that_it_foretells_are_those_that_a_submission_starts(cluster, folder):
    body = """
        from airflow.timetables.trigger import CronTriggerTimetable
        class Own(CronTriggerTimetable):
            def next_dagrun_info(self, **known):
                return super().next_dagrun_info(**known)
        def make(name, schedule, paused=False, last=2):
            days = {"start_date": datetime(2024, 1, 1), "end_date": datetime(2024, 1, last)}
            with DAG(name, schedule=schedule, catchup=True, is_paused_upon_creation=paused, **days):
                EmptyOperator(task_id="only")
        make("ID_steady", "@daily")
        make("ID_longer", "@daily", last=2)
        make("ID_custom", Own("@daily", timezone="UTC"), last=2)
        make("ID_paused", "@daily", paused=True, last=2)
    """

    def counts(dag_ids):
        return {dag_id: len(cluster.runs(folder.id(dag_id))) for dag_id in dag_ids}

    def foretold(**query):
        return {d: c["runs_at_once"] for d, c in folder.changes(folder.preview(**query)).items()}

    first = {"ID_steady": 2, "ID_longer": 2, "ID_custom": 2, "ID_paused": 0}
    folder.dags(days=body)
    assert foretold() == first
    assert set(foretold(paused=True).values()) == {0}
    folder.submit()
    wait_for(lambda: counts(first) == first, "the first runs")

    cluster.trigger(folder.id("ID_longer"), logical_date="2024-01-04")
    edit(folder, "days.py", ("last=2)\nmake", "last=5)\nmake"), ("True, last=2", "True, last=5"))
    with (folder.path / "days.py").open("a") as file:
        file.write(folder.id('make("ID_new", "@daily", last=3)'))
    changes = folder.changes(folder.preview())
    more = {dag_id: change["runs_at_once"] for dag_id, change in changes.items()}
    assert more == {"ID_steady": 0, "ID_longer": 2, "ID_custom": 3, "ID_paused": 0, "ID_new": 3}
    assert changes["ID_paused"]["after"]["due"] == 5
    longer = changes["ID_longer"]
    assert longer["before"]["next_runs"] == []
    days = [run["logical_date"][:10] for run in longer["after"]["next_runs"]]
    assert days == ["2024-01-03", "2024-01-05"]
    had = counts(first)
    folder.submit()
    wanted = {dag_id: had.get(dag_id, 0) + count for dag_id, count in more.items()}
    wait_for(lambda: counts(wanted) == wanted, "the runs that were foretold")


def test_it_names_the_dependents_that_the_caller_may_read(cluster, folder):
    ours = """
        with DAG("ID_feed", schedule="@daily"):
            EmptyOperator(task_id="load", outlets=[Asset("ID_orders")])
            EmptyOperator(task_id="check")
        dag = DAG("ID_legacy")
    """
    theirs = """
        from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
        from airflow.providers.standard.sensors import external_task as external
        with DAG("ID_report"):
            feed = {"external_dag_id": "ID_feed"}
            external.ExternalTaskSensor(task_id="on_check", external_task_id="check", **feed)
            external.ExternalTaskSensor(task_id="on_load", external_task_id="load", **feed)
            external.ExternalTaskMarker(task_id="marker", external_task_id="check", **feed)
            TriggerDagRunOperator(task_id="kick", trigger_dag_id="ID_legacy")
        revenue = DAG("ID_revenue", schedule=[Asset("ID_orders")])
        payroll = DAG("ID_payroll", schedule=[Asset("ID_orders")], access_control={})
    """
    folder.dags(feed=ours).submit()
    TeamFolder(cluster, folder.path.parents[1], "finance", folder.name).dags(all=theirs).submit()
    folder.dags(feed='with DAG("ID_feed", schedule="@hourly"):\n    EmptyOperator(task_id="load")')
    token = cluster.new_token(folder.name, "operator", team=folder.team)
    seen = folder.preview(token=token)
    found = {(d["task_id"] or d["dag_id"], d["effect"], d["breaks"]) for d in seen["dependents"]}
    assert found == {
        ("on_check", "task_removed", True),
        ("marker", "task_removed", True),
        ("kick", "removed", True),
        (folder.id("ID_revenue"), "dropped", True),
        ("on_load", "schedule", False),
    }
    assert "payroll" not in json.dumps(seen)
    assert "payroll" in cluster.request("GET", f"/previews/{seen['id']}").text
    outsider = cluster.new_token(f"{folder.name}_finance", "operator", team="finance")
    assert cluster.request("GET", f"/previews/{seen['id']}", token=outsider).status_code == 404


def test_a_broken_file_is_told_from_one_that_only_needs_real_secrets(cluster, folder):
    logs_in = """
        if not Connection.get("shop").password.startswith("hu" + "sh"):
            raise ConnectionError("login refused")
        dag = DAG("ID_logs_in")
    """
    lists = """
        tables = ["orders"] if Variable.get("api_key").startswith("hu" + "sh") else ["none"]
        dag = DAG(f"ID_{tables[0]}")
    """
    folder.dags(
        logs_in=logs_in, lists=lists, fine='dag = DAG("ID_fine")', other='dag = DAG("ID_other")'
    )
    folder.submit()
    folder.dags(fine='dag = DAG("ID_fine", tags=["new"])', other="import a_module_that_is_missing")
    refused = folder.cli("--dry-run", "--json", code=2)
    assert (refused.json["state"], refused.json["broken_files"]) == ("rejected", ["other.py"])
    assert "would be refused" in refused.err
    assert cluster.api("GET", "/load-errors") == []

    seen = folder.preview(keep_going=True)
    assert [error["file"] for error in seen["errors"]] == ["other.py"]
    assert {dag_id: change["change"] for dag_id, change in folder.changes(seen).items()} == {
        "ID_fine": "changed",
        "ID_logs_in": "unknown",
        "ID_orders": "unknown",
        "ID_other": "kept",
    }
    rival = TeamFolder(cluster, folder.path.parents[1], "rival", folder.name)
    (error,) = rival.dags(same='dag = DAG("ID_fine")').preview()["errors"]
    assert "belongs to the bundle" in error["message"]
