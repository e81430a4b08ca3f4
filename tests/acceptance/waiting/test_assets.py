"""Updates of assets from outside and by watchers, and the state that is kept with an asset."""

import json
import signal
from contextlib import closing

from support.command import CASES, wait_for, write

from orchestrator.store.db.columns import current_time
from orchestrator.store.db.postgres import Postgres
from orchestrator.store.secrets import states

CONSUMER = """
    from airflow.sdk import DAG, Asset, AssetWatcher, task

    def consumer(dag_id, schedule, **more):
        with DAG(dag_id, schedule=schedule, is_paused_upon_creation=False, **more):
            @task
            def read(triggering_asset_events=None):
                events = [e for each in triggering_asset_events.values() for e in each]
                return [[e.asset.name, e.extra, e.source_dag_id] for e in events]
            read()
"""
OWN = """
    ORDERS = Asset("out_orders", uri="s3://out/orders")
    consumer("out_own", [ORDERS])
    consumer("out_secret", [Asset("out_hidden")], access_control={})
    with DAG("out_producer"):
        task(print, task_id="make", outlets=[ORDERS])()
"""
CHOOSY = """
    from airflow.sdk import AssetAccessControl
    rule = AssetAccessControl(producer_teams=["out_third"])
    consumer("out_choosy", Asset(uri="s3://out/orders", access_control=rule))
"""
WATCHED = """
    import asyncio
    from pathlib import Path
    from airflow.providers.standard.triggers.file import FileDeleteTrigger
    from airflow.sdk import Variable
    from airflow.triggers.base import BaseEventTrigger, TriggerEvent
    from airflow.triggers.shared_stream import SharedStreamProducer, reject_shared_stream_event

    FOLDER = Path({folder!r})

    class Own(BaseEventTrigger):
        def __init__(self, word=""):
            super().__init__()
            self.word = word

        def serialize(self):
            return f"{{__name__}}.{{type(self).__name__}}", {{"word": self.word}}

    class Counts(Own):
        async def run(self):
            while (seen := await self.asset_state_store.aget("seen", 0)) >= 2:
                await asyncio.sleep(60)
            await self.asset_state_store.aset("seen", seen + 1)
            yield TriggerEvent(seen)

    class Broken(Own):
        async def run(self):
            raise ConnectionError("refused for " + Variable.get("watch_password"))
            yield

    class Broker(SharedStreamProducer):
        async def open_stream(self):
            for word in ("left", "right", "bad", "left"):
                yield word, word
            await asyncio.Event().wait()

        async def advance(self, batch):
            with (FOLDER / "acks").open("a") as acks:
                acks.writelines(f"{{word}} {{outcome.is_clean}}\\n" for word, outcome in batch)

    class Shares(Own):
        def shared_stream_key(self):
            return "broker"

        @classmethod
        def create_shared_stream_producer(cls, kwargs):
            return Broker()

        async def filter_shared_stream(self, stream):
            async for word in stream:
                if word == "bad":
                    reject_shared_stream_event()
                elif word == self.word:
                    yield TriggerEvent(word)
                    return

    def watched(name, trigger):
        return Asset(name, watchers=[AssetWatcher(name=name, trigger=trigger)])

    flag = watched("watch_flag", FileDeleteTrigger(str(FOLDER / {flag!r}), poke_interval=0.05))
    consumer("watch_a", [flag])
    consumer("watch_b", flag | Asset("watch_never"))
    if {others}:
        consumer("watch_counts", watched("watch_counted", Counts()))
        consumer("watch_broken", [watched("watch_down", Broken())])
        left, right = watched("watch_l", Shares("left")), watched("watch_r", Shares("right"))
        consumer("watch_shares", left | right)
"""
KEEPS = """
    from datetime import timedelta
    from airflow.sdk import DAG, Asset, Variable, task

    with DAG("kept_{}"):
        @task(outlets=[Asset("kept")])
        def keep(asset_state_store=None, task_state_store=None, dag=None):
            seen = [asset_state_store.get("mark"), asset_state_store.get("login")]
            if dag.dag_id == "kept_two":
                asset_state_store.clear()
                assert asset_state_store.get("mark") is None
            asset_state_store.set("mark", dag.dag_id)
            print("Before:", task_state_store.get("login"), task_state_store.get("brief"))
            if dag.dag_id == "kept_one" and seen[1] is None:
                for store in (asset_state_store, task_state_store):
                    store.set("login", Variable.get("kept_password"))
                task_state_store.set("brief", 1, retention=timedelta(0))
            return [seen, Variable.keys("kept_")]
        keep()
"""


def events(cluster, dag_id, count):
    """What the DAG's runs have read, once that is so many events."""

    def read():
        runs = (cluster.run(dag_id, each["run_id"]).wait() for each in cluster.runs(dag_id)[::-1])
        found = [event for run in runs for event in run["tasks"]["read"]["return_value"]]
        return found if len(found) >= count else None

    return wait_for(read, f"{count} events in {dag_id}")


def watcher(cluster, asset, **wanted):
    def matching():
        first = cluster.api("GET", "/assets/detail", uri=asset)["watchers"][0]
        return first if wanted.items() <= first.items() else None

    return wait_for(matching, f"the watcher of {asset} to have {wanted}")


def test_an_update_from_outside_starts_what_its_sender_could_start(cluster, tmp_path):
    cluster.submit(write(tmp_path / "own.py", CONSUMER + OWN), "--team", "out_own")
    other = CONSUMER + '    consumer("out_other", Asset.ref(name="out_orders"))' + CHOOSY
    cluster.submit(write(tmp_path / "other.py", other), "--team", "out_other")
    own, other, third = (
        cluster.new_token(f"out_{team}", "operator", team=f"out_{team}")
        for team in ("own", "other", "third")
    )

    def update(token, uri, **extra):
        return cluster.request("POST", "/assets/updates", {"uri": uri, "extra": extra}, token)

    assert "belongs to the team 'out_own'" in update(third, "out_orders").json()["detail"]
    assert update(third, "out_hidden").status_code == 404
    assert "Did you mean 's3://out/orders'?" in update(own, "s3://out/order").text
    partly = update(other, "out_orders", n=1).json()
    assert (partly["consumers"], partly["not_allowed"]) == (
        ["out_choosy", "out_other"],
        ["out_own"],
    )
    done = cluster.client(own)("assets", "update", "s3://out/orders/", "--extra", '{"n": 2}')
    assert "reached out_other, out_own." in done.out and "trigger: out_choosy" in done.err
    assert events(cluster, "out_own", 1) == [["out_orders", {"n": 2, "from_rest_api": True}, None]]
    assert [extra["n"] for _, extra, _ in events(cluster, "out_other", 2)] == [1, 2]
    assert cluster.api("GET", "/audit", target="s3://out/orders")[0]["actor"] == "out_own"

    found = {each["name"]: each for each in cluster.client(third)("assets", "list", "--json").json}
    assert "out_hidden" not in found and found["out_orders"]["updated_at"]
    assert found["out_orders"]["producers"] == ["out_producer"]
    cluster.api("PATCH", "/dags/out_own", {"paused": True})
    assert update(own, "out_orders").json()["paused"] == ["out_own"]


def test_a_watched_file_starts_the_runs_that_it_starts_in_airflow(cluster, tmp_path):
    case, flag = CASES / "watchers" / "flag_file.py", tmp_path / "flag"
    recorded = json.loads(case.with_suffix(".json").read_text())
    code = case.read_text().replace("FLAG_PATH", str(flag))
    cluster.submit(write(tmp_path / "dags" / case.name, code))
    for count in (1, 2):
        flag.touch()
        wait_for(lambda count=count: all(len(cluster.runs(each)) == count for each in recorded))
    for dag_id, results in recorded.items():
        runs = [cluster.run(dag_id, each["run_id"]).wait() for each in cluster.runs(dag_id)]
        assert [run["tasks"]["read"]["return_value"] for run in runs] == results
        cluster.api("PATCH", f"/dags/{dag_id}", {"paused": True})


def test_run_with_watch_gives_the_recorded_result_and_without_takes_nothing(orchestrator, tmp_path):
    case, flag = CASES / "watchers" / "flag_file.py", tmp_path / "flag"
    file = write(tmp_path / "dags" / case.name, case.read_text().replace("FLAG_PATH", str(flag)))
    flag.touch()
    assert "--watch" in orchestrator("run", file, "--dag", "flag_file_one").err and flag.exists()
    for dag_id, (first, _) in json.loads(case.with_suffix(".json").read_text()).items():
        flag.touch()
        run = orchestrator.run(file, "--dag", dag_id, "--watch")
        assert run["tasks"]["read"]["return_value"] == first


def test_run_with_watch_takes_no_message_that_its_run_does_not_get(orchestrator, tmp_path):
    takes = """
    class Takes(Own):
        async def run(self):
            for message in sorted(FOLDER.glob("message*")):
                message.unlink()
                yield TriggerEvent(message.name)
    consumer("queue", watched("taken", Takes()))
    """
    code = WATCHED.format(folder=str(tmp_path), flag="flag", others=False)
    file = write(tmp_path / "dags" / "w.py", CONSUMER + code + takes)
    first, *others = (write(tmp_path / f"message{number}", "") for number in range(5))
    run = orchestrator.run(file, "--dag", "queue", "--watch")
    assert [extra["payload"] for _, extra, _ in run["tasks"]["read"]["return_value"]] == [
        first.name
    ]
    assert all(each.exists() for each in others)


def test_run_with_watch_ends_when_no_event_can_come(orchestrator, tmp_path):
    code = WATCHED.format(folder=str(tmp_path), flag="flag", others=True)
    code += "    consumer('half', [flag, Asset('plain')])"
    file = write(tmp_path / "dags" / "w.py", CONSUMER + code)
    watch = ("run", file, "--watch", "--dag")
    (tmp_path / "flag").touch()
    password = {"AIRFLOW_VAR_WATCH_PASSWORD": "hunter3-hunter3"}
    broken = orchestrator(*watch, "watch_broken", code=1, env=password)
    assert "has stopped. Broken failed: ConnectionError: refused for ***" in broken.err
    assert "cannot meet the schedule" in orchestrator(*watch, "half", code=2).err
    assert (tmp_path / "flag").exists()

    (tmp_path / "flag").unlink()
    with orchestrator.start(*watch, "watch_a") as waiting:
        assert any("Watching watch_flag" in line for line in waiting.stderr)
        waiting.send_signal(signal.SIGINT)
        assert waiting.wait(30) == 130


def test_watchers_run_once_for_as_long_as_a_dag_needs_them(cluster, tmp_path, subtests):
    def submit(flag, others):
        code = WATCHED.format(folder=str(tmp_path), flag=flag, others=others)
        cluster.submit(write(tmp_path / "dags" / "w.py", CONSUMER + code), "--name", "watching")

    def drop(name):
        (tmp_path / name).touch()
        wait_for(lambda: not (tmp_path / name).exists(), f"{name} to be taken")

    cluster.api("PATCH", "/variables", {"watch_password": {"value": "hunter3-hunter3"}})
    submit("first", others=True)
    with subtests.test("it starts again after an event, and two DAGs share it"):
        drop("first")
        drop("first")
        fired = ["watch_flag", {"from_trigger": True, "payload": True}, None]
        assert events(cluster, "watch_a", 2) == events(cluster, "watch_b", 2) == [fired] * 2
        held = "select count(claim) from watchers where asset_name = 'watch_flag'"
        assert cluster.sql(held) == [(1,)]
    with subtests.test("it keeps state with its asset"):
        assert [extra["payload"] for _, extra, _ in events(cluster, "watch_counts", 2)] == [0, 1]
    with subtests.test("a shared stream reaches each filter, and is told how that went"):
        names = sorted(name for name, *_ in events(cluster, "watch_shares", 3))
        assert names == ["watch_l", "watch_l", "watch_r"]
        acks = ["left True", "right True", "bad False", "left True"]
        wait_for(lambda: (tmp_path / "acks").read_text().splitlines() == acks)
    with subtests.test("one that fails shows why, and waits"):
        broken = watcher(cluster, "watch_down", status="failing", worker=None)
        assert broken["retry_at"] and "ConnectionError: refused for ***" in broken["error"]
        shown = cluster.cli("assets", "show", "watch_down").out
        assert "has failed" in shown and "w.py" in shown and "hunter3" not in shown
        assert "refused for ***" in cluster.page("/assets").text
    with subtests.test("a new version replaces it"):
        submit("second", others=False)
        drop("second")
        wait_for(lambda: cluster.sql("select count(claim) from watchers") == [(1,)])
        (tmp_path / "first").touch()
    with subtests.test("it stops when the last of its DAGs is paused"):
        cluster.api("PATCH", "/dags/watch_a", {"paused": True})
        drop("second")
        assert len(events(cluster, "watch_b", 4)) == 4
        cluster.api("PATCH", "/dags/watch_b", {"paused": True})
        wait_for(lambda: cluster.sql("select count(claim) from watchers") == [(0,)])
        assert watcher(cluster, "watch_flag")["status"] == "idle"
        assert (tmp_path / "first").exists()


def test_airflows_settings_for_the_state_store_are_honoured_or_refused(cluster, tmp_path):
    code = """
        import os
        from airflow.sdk import DAG, task

        with DAG("kept_by_settings"):
            @task
            def until_success(task_state_store=None):
                os.environ["AIRFLOW__STATE_STORE__CLEAR_ON_SUCCESS"] = "True"
                before = task_state_store.get("job")
                task_state_store.set("job", 1)
                return [before, task_state_store.get("job")]

            @task
            def elsewhere(task_state_store=None):
                os.environ["AIRFLOW__WORKERS__STATE_STORE_BACKEND"] = "own.Backend"
                task_state_store.set("job", 1)

            until_success(), elsewhere()
    """
    cluster.submit(write(tmp_path / "settings_case.py", code))
    run = cluster.trigger("kept_by_settings")
    assert "state_store_backend is not supported" in run.wait()["tasks"]["elsewhere"]["reason"]
    run.command("clear", task="until_success")
    assert run.wait()["tasks"]["until_success"]["return_value"] == [None, 1]


def test_state_and_variable_keys_keep_to_their_team(cluster, tmp_path):
    cluster.api("PATCH", "/variables", {"kept_shared": {"value": "1"}})
    cluster.api("PATCH", "/variables", {"kept_password": {"value": "hunter4-x"}}, team="kept_one")
    for team in ("one", "two"):
        cluster.submit(write(tmp_path / f"{team}.py", KEEPS.format(team)), "--team", f"kept_{team}")
    first = cluster.trigger("kept_one")
    assert first.wait()["tasks"]["keep"]["return_value"][1] == ["kept_password", "kept_shared"]
    second = cluster.trigger("kept_two").wait()["tasks"]["keep"]["return_value"]
    assert second == [["kept_one", None], ["kept_shared"]]
    first.command("clear", task="keep")
    assert first.wait()["tasks"]["keep"]["return_value"][0] == ["kept_one", "***"]
    assert "Before: *** None" in first.log("keep")
    assert "hunter4" not in str(cluster.sql("select * from task_states, asset_states"))
    with closing(Postgres(cluster.postgres.url)) as database, database.transaction() as db:
        states.delete_expired(db, current_time(db))
    assert cluster.sql("select count(*) from task_states where key = 'brief'") == [(0,)]
    kept = cluster.sql("select count(*) from task_states")[0][0]
    cluster.api("DELETE", "/dags/kept_one")
    assert cluster.sql("select count(*) from task_states") == [(kept - 1,)]
