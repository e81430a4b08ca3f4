"""Assets, approvals, backfills, import errors and event logs through Airflow's API."""

import json
from urllib.parse import quote

import pytest
from support.airflow_packages import run_airflowctl, run_client
from support.command import wait_for, write

TEAM = "af_makers"
CODE = """
    from datetime import datetime
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.providers.standard.operators.hitl import HITLOperator
    from airflow.sdk import DAG, Asset, AssetAlias, Metadata, Param, Variable, task

    def on(dag_id, **options):
        return DAG(dag_id, is_paused_upon_creation=False, **options)

    orders = Asset("af_orders", "s3://af/orders", group="shop", extra={"token": "t", "n": 1})
    rates, daily = Asset("af_rates"), AssetAlias("af_daily")

    with on("af_producer"):
        @task(outlets=[orders, daily])
        def make(asset_state_store=None):
            secret = Variable.get("af_token")
            asset_state_store[orders].set("cursor", {"at": 1, "with": secret})
            yield Metadata(orders, {"rows": 3, "url": f"x?k={secret}"})
            yield Metadata(Asset("af_made_up"), alias=daily)
        make()

    with on("af_consumer", schedule=[orders]):
        EmptyOperator(task_id="use", inlets=[orders])
    with on("af_both", schedule=[orders, rates]):
        EmptyOperator(task_id="use")
    with on("af_hidden", schedule=[orders, Asset("af_private")], access_control={}):
        EmptyOperator(task_id="use")

    with on("af_asks"):
        HITLOperator(
            task_id="ask", subject="Ship it?", body="All of it", options=["yes", "no"],
            params={"n": Param(1, type="integer")}, outlets=[Asset("af_decision")],
        )

    january = {"start_date": datetime(2024, 1, 1), "end_date": datetime(2024, 2, 1)}
    with on("af_daily", schedule="@daily", **january):
        task(print, task_id="t", pool="af_pool", pool_slots=2, queue="af_unserved")()
    with on("af_past", schedule="@daily", **january):
        EmptyOperator(task_id="t", depends_on_past=True)
"""


@pytest.fixture(scope="module", autouse=True)
def produced(cluster, tmp_path_factory):
    """The producer's run, once it has led to a run of its consumer."""
    folder = tmp_path_factory.mktemp("assets")
    write(folder / "dags.py", CODE)
    cluster.api("PATCH", "/variables", {"af_token": {"value": "hunter2hunter2"}}, team=TEAM)
    cluster.submit(folder, "--team", TEAM)
    run = cluster.trigger("af_producer")
    assert run.wait()["state"] == "success", run.log("make")
    wait_for(lambda: [r for r in cluster.runs("af_consumer") if r["state"] == "success"])
    return run


@pytest.fixture(scope="module")
def outsider(cluster):
    return cluster.new_token("af_outsider", "operator", team="af_others")


@pytest.fixture(scope="module")
def ids(v2):
    return {a["name"]: a["id"] for a in v2.get("/assets", name_prefix_pattern="af_")["assets"]}


def test_assets_are_listed_with_the_dags_that_the_caller_may_read(v1, v2, ids, outsider):
    assert ids.keys() == {"af_orders", "af_rates", "af_private", "af_made_up", "af_decision"}
    orders = v2.using(outsider).get(f"/assets/{ids['af_orders']}")
    assert (orders["uri"], orders["group"]) == ("s3://af/orders", "shop")
    assert [each["dag_id"] for each in orders["scheduled_dags"]] == ["af_both", "af_consumer"]
    assert [each["task_id"] for each in orders["producing_tasks"]] == ["make"]
    assert [each["dag_id"] for each in orders["consuming_tasks"]] == ["af_consumer"]
    assert orders["extra"] == {"token": "***", "n": 1}
    dataset = v1.get(f"/datasets/{quote(orders['uri'], safe='')}")
    assert (dataset["id"], len(dataset["consuming_dags"])) == (orders["id"], 3)
    v2.using(outsider).get(f"/assets/{ids['af_private']}", status=404)
    found = v1.get("/datasets", dag_ids="af_both,af_consumer", order_by="-uri", limit=1)
    assert (found["datasets"][0]["uri"], found["total_entries"]) == ("s3://af/orders", 2)
    (alias,) = v2.get("/assets/aliases", name_pattern="af_d")["asset_aliases"]
    assert v2.get(f"/assets/{ids['af_made_up']}")["aliases"] == [alias]
    assert v2.get(f"/assets/aliases/{alias['id']}") == alias
    v2.get(f"/assets/{alias['id']}", status=404)


def test_an_event_names_its_source_and_its_runs_and_hides_secrets(api, ids, produced):
    noun = "dataset" if api.version == 1 else "asset"
    filters = {f"{noun}_id": ids["af_orders"], "source_run_id": produced.run_id}
    (event,) = api.get(f"/{noun}s/events", **filters)[f"{noun}_events"]
    assert (event["source_task_id"], event["extra"]) == ("make", {"rows": 3, "url": "x?k=***"})
    (run,) = event["created_dagruns"]
    route = f"/dags/af_consumer/dagRuns/{run.get('run_id') or run['dag_run_id']}"
    assert api.get(f"{route}/upstream{noun.title()}Events")[f"{noun}_events"] == [event]
    assert api.get(f"/{noun}s/events", source_dag_id="af_producer")["total_entries"] == 2
    assert api.get(f"/{noun}s/events", **filters, source_map_index=0)["total_entries"] == 0


def test_queued_events_are_listed_and_dropped_and_one_can_be_posted(cluster, v1, v2, ids, outsider):
    orders, rates = ids["af_orders"], ids["af_rates"]
    waiting = v2.using(outsider).get(f"/assets/{orders}/queuedEvents")["queued_events"]
    assert [each["dag_id"] for each in waiting] == ["af_both"]
    assert v2.get("/dags/af_both/assets/queuedEvents", before="2024-01-01")["total_entries"] == 0
    assert v1.get("/dags/af_both/datasets/queuedEvent/s3://af/orders")["uri"] == "s3://af/orders"
    v2.using(outsider).delete(f"/assets/{orders}/queuedEvents", status=403)
    v2.using(outsider).post("/assets/events", {"asset_id": rates}, status=403)
    v2.delete(f"/dags/af_both/assets/{orders}/queuedEvents", status=204)
    v1.get("/dags/af_both/datasets/queuedEvent", status=404)

    elsewhere = {"asset_id": rates, "access_control": {"consumer_teams": ["af_others"]}}
    v2.post("/assets/events", elsewhere)
    v2.get(f"/dags/af_both/assets/{rates}/queuedEvents", status=404)
    posted = v1.post("/datasets/events", {"dataset_uri": "af_rates", "extra": {"n": 1}})
    assert posted["extra"] == {"n": 1, "from_rest_api": True}
    assert v2.get(f"/assets/{rates}")["last_asset_event"]["id"] == posted["id"]
    since = v2.get("/assets/events", name_pattern="af_rat", timestamp_gte=posted["timestamp"])
    assert [each["id"] for each in since["asset_events"]] == [posted["id"]]
    assert v2.get(f"/dags/af_both/assets/{rates}/queuedEvents")["asset_id"] == rates
    assert cluster.runs("af_both") == []
    v2.post("/assets/events", {"asset_id": rates, "partition_key": "p"}, status=400)
    v1.post("/datasets/events", {"dataset_uri": "af_nothing"}, status=404)


def test_an_assets_state_is_that_of_the_team_which_uses_it(cluster, v2, ids, outsider):
    store = f"/assets/{ids['af_orders']}/state-store"
    assert v2.get(f"{store}/cursor")["value"] == {"at": 1, "with": "hunter2hunter2"}
    assert cluster.api("GET", "/audit", target="cursor")[0]["action"] == "read asset state"
    v2.using(outsider).get(store, status=403)
    v2.put(f"{store}/a/b", {"value": [1]}, status=204)
    v2.put(f"{store}/a/b", {"value": None}, status=422)
    assert [each["key"] for each in v2.get(store)["asset_state_store"]] == ["a/b", "cursor"]
    v2.delete(f"{store}/a/b", status=204)
    v2.get(f"{store}/a/b", status=404)
    v2.delete(store, status=204)
    assert v2.get(store)["total_entries"] == 0


def test_a_materialized_run_asks_is_answered_and_asks_again(cluster, v2, ids, outsider):
    v2.post(f"/assets/{ids['af_rates']}/materialize", status=404)
    v2.using(outsider).post(f"/assets/{ids['af_decision']}/materialize", status=403)
    made = v2.post(f"/assets/{ids['af_decision']}/materialize")
    assert (made["run_type"], made["logical_date"]) == ("asset_materialization", None)
    run = cluster.run("af_asks", made["dag_run_id"])
    run.wait_for("ask", state="awaiting_input")

    def count(**filters):
        return v2.get("/dags/~/dagRuns/~/hitlDetails", dag_id_pattern="af_", **filters)[
            "total_entries"
        ]

    assert count(response_received=False, subject_search="SHIP", state="awaiting_input") == 1
    assert count(body_search="none of") == count(response_received=True) == 0
    route = f"/dags/af_asks/dagRuns/{run.run_id}/taskInstances/ask/-1/hitlDetails"
    assert v2.get(route)["params"]["n"]["value"] == 1
    answer = {"chosen_options": ["yes"], "params_input": {"n": 2}}
    v2.using(outsider).patch(route, answer, status=403)
    v2.patch(route, answer | {"chosen_options": ["maybe"]}, status=400)
    assert v2.patch(route, answer)["responded_by"]["name"] == "admin"
    v2.patch(route, answer, status=409)
    assert run.wait()["state"] == "success"
    assert count(responded_by_user_name="admin", order_by="-responded_at") == 1
    run.command("clear")
    run.wait_for("ask", state="awaiting_input")
    assert (count(), v2.get(route)["response_received"]) == (1, False)
    assert v2.get(f"{route}/tries/1")["params_input"] == {"n": 2}
    v2.get(f"{route}/tries/3", status=404)
    run.command("cancel")


def test_a_backfill_is_previewed_paused_and_cancelled(cluster, v2, outsider):
    body = {"dag_id": "af_daily", "from_date": "2024-01-02", "to_date": "2024-01-04"}
    body |= {"run_backwards": True, "max_active_runs": 1, "dag_run_conf": {"n": 1}}
    planned = v2.post("/backfills/dry_run", body)["backfills"]
    assert [each["logical_date"][8:10] for each in planned] == ["04", "03", "02"]
    for wrong in ({"dag_id": "af_past"}, {"dag_id": "af_both"}, {"to_date": "2024-01-01"}):
        v2.post("/backfills", body | wrong, status=422)
    v2.post("/pools", {"name": "af_pool", "slots": 5})
    route = f"/backfills/{v2.post('/backfills', body)['id']}"
    v2.post("/backfills", body, status=409)
    first, waiting = (
        cluster.run("af_daily", run["run_id"]) for run in cluster.runs("af_daily")[:2]
    )
    first.wait_for("t", state="scheduled")
    pool = v2.get("/pools/af_pool")
    assert (pool["scheduled_slots"], pool["open_slots"]) == (2, 5)
    assert "backfill is at its max_active_runs of 1" in waiting.explain("t")
    v2.using(outsider).put(f"{route}/pause", status=403)
    assert v2.put(f"{route}/pause")["is_paused"]
    assert "orchestrator backfills unpause" in waiting.explain("t")
    assert "1 running" in cluster.cli("backfills", "list", "af_daily").out
    assert "is running" in cluster.cli("backfills", "unpause", route.rpartition("/")[2]).out
    cancelled = v2.put(f"{route}/cancel")
    assert cancelled["completed_at"] and cancelled["dag_run_conf"] == {"n": 1}
    assert [run["state"] for run in cluster.runs("af_daily")] == ["running", "failed", "failed"]
    assert v2.get("/backfills", dag_id="af_daily")["backfills"] == [cancelled]
    v2.put(f"{route}/pause", status=409)
    first.command("cancel")
    again = ("--again", "failed", "--backwards", "--max-active-runs", 1, "--no-wait", "--json")
    dates = cluster.cli(
        "dags", "backfill", "af_daily", "-s", "2024-01-02", "-e", "2024-01-03", *again
    )
    waiting.wait_for("t", state="scheduled")
    assert "1 running" in cluster.cli("backfills", "cancel", dates.json[0]["backfill_id"]).out
    waiting.command("cancel")
    v2.delete("/pools/af_pool")


def test_the_files_of_a_refused_submission_are_import_errors(cluster, v1, v2, tmp_path):
    write(tmp_path / "af_broken.py", "from airflow import DAG\nraise ValueError('no good')")
    cluster.cli("submit", tmp_path, "--name", "af_broken", code=2)
    (error,) = v2.get("/importErrors", bundle_name="af_broken")["import_errors"]
    assert (error["filename"], "no good" in error["stack_trace"]) == ("af_broken.py", True)
    route = f"/importErrors/{error['import_error_id']}"
    assert v1.get(route)["stack_trace"] == error["stack_trace"]
    write(tmp_path / "af_broken.py", "from airflow import DAG\ndag = DAG('af_mended')")
    cluster.cli("submit", tmp_path, "--name", "af_broken")
    v2.get(route, status=404)


def test_event_logs_are_the_audit_trail_and_for_admins(api, produced, outsider):
    (entry,) = api.get("/eventLogs", dag_id="af_producer", event="trigger")["event_logs"]
    assert (entry["run_id"], entry["owner"]) == (produced.run_id, "admin")
    assert api.get(f"/eventLogs/{entry['event_log_id']}") == entry
    earlier = {"before": entry["when"], "included_events": ["set variable", "nothing"]}
    (setting,) = api.get("/eventLogs", order_by="-when", limit=1, **earlier)["event_logs"]
    assert (setting["dag_id"], json.loads(setting["extra"])["target"]) == (None, "af_token")
    assert not api.get("/eventLogs", run_id=produced.run_id, excluded_events="trigger")[
        "event_logs"
    ]
    api.get("/eventLogs", task_id="make", status=400)
    api.using(outsider).get("/eventLogs", status=403)


CLIENT_2 = """
    from airflow_client.client import apis, models

    variables, connections = apis.VariableApi(api), apis.ConnectionApi(api)
    variables.post_variables(models.Variable(key="af/v 1", value="1"))
    variables.patch_variable("af/v 1", models.Variable(key="af/v 1", value="2"))
    assert variables.get_variable("af/v 1").value == "2" and variables.get_variables().variables
    variables.delete_variable("af/v 1")
    connections.post_connection(models.Connection(connection_id="af", conn_type="ftp"))
    connections.patch_connection("af", models.Connection(port=21), update_mask=["port"])
    assert connections.get_connection("af").port == 21 and connections.get_connections().connections
    connections.delete_connection("af")
    pools = apis.PoolApi(api)
    assert pools.post_pool(models.Pool(name="af_1", slots=2)).open_slots == 2
    assert pools.get_pools().pools[0].name == "default_pool"
    pools.delete_pool("af_1")
    datasets = apis.DatasetApi(api)
    orders = datasets.get_dataset("s3://af/orders")
    assert datasets.get_datasets(uri_pattern="af/orders").datasets[0].id == orders.id
    assert datasets.get_dataset_events(dataset_id=orders.id).dataset_events[0].created_dagruns
    assert datasets.create_dataset_event(models.CreateDatasetEvent(dataset_uri="af_private")).extra
    assert apis.EventLogApi(api).get_event_logs(dag_id="af_producer").event_logs[0].owner == "admin"
    print(apis.ImportErrorApi(api).get_import_errors().total_entries >= 0)
"""
CLIENT_3 = """
    variables, connections = client.VariableApi(api), client.ConnectionApi(api)
    variables.post_variable(client.VariableBody(key="af/v 2", value={"a": 1}))
    assert variables.get_variable("af/v 2").value == '{"a": 1}'
    assert variables.get_variables(variable_key_pattern="af/v 2").total_entries == 1
    variables.delete_variable("af/v 2")
    body = client.ConnectionBody(connection_id="af", conn_type="ftp", password="p")
    assert connections.post_connection(body).password == "***"
    assert connections.get_connections(order_by=["-id"]).connections[0].connection_id == "af"
    connections.delete_connection("af")
    pools = client.PoolApi(api)
    pools.post_pool(client.PoolBody(name="af_2", slots=2))
    assert pools.patch_pool("af_2", client.PoolPatchBody(slots=3), update_mask=["slots"]).slots == 3
    pools.delete_pool("af_2")
    assets = client.AssetApi(api)
    (orders,) = assets.get_assets(name_pattern="af_orders").assets
    assert assets.get_asset_events(asset_id=orders.id).asset_events[0].created_dagruns[0].triggering
    assert assets.get_asset_aliases().total_entries and assets.get_asset_queued_events(orders.id)
    dates = {"from_date": "2024-01-10T00:00:00Z", "to_date": "2024-01-11T00:00:00Z"}
    wanted = client.BackfillPostBody(dag_id="af_past", reprocess_behavior="failed", **dates)
    assert client.BackfillApi(api).create_backfill_dry_run(wanted).total_entries == 2
    assert client.TaskInstanceApi(api).get_hitl_details("~", "~").total_entries >= 0
    assert client.EventLogApi(api).get_event_logs(dag_id="af_producer").event_logs[0].run_id
    print(client.ImportErrorApi(api).get_import_errors().total_entries >= 0)
"""


@pytest.mark.parametrize(("version", "code"), [(1, CLIENT_2), (2, CLIENT_3)], ids=["2", "3"])
def test_the_published_client(cluster, version, code):
    assert run_client(version, cluster, code) == "True\n"


def test_airflowctl_imports_and_exports(cluster, v2, ids, tmp_path):
    files = {
        "variables": {"af_ctl": {"value": "1", "description": "d"}, "af_ctl_json": {"a": 1}},
        "connections": {"af_ctl": {"conn_type": "ftp", "password": "hunter2"}},
        "pools": [{"name": "af_ctl", "slots": 2}],
    }
    imports = {
        f"{kind} import {write(tmp_path / f'{kind}.json', json.dumps(content))}": "af_ctl"
        for kind, content in files.items()
    }
    dates = "--from-date 2024-01-20T00:00:00Z --to-date 2024-01-21T00:00:00Z"
    commands = imports | {
        "variables list": "af_ctl_json",
        "connections update --connection-id af_ctl --conn-type ftp --host h": '"h"',
        f"pools export {tmp_path / 'out.json'}": "Exported",
        f"pools import {tmp_path / 'out.json'} --action-on-existing-key skip": "",
        f"assets get {ids['af_orders']}": "s3://af/orders",
        "assets list": "af_made_up",
        f"backfill create --dag-id af_past {dates} --reprocess-behavior failed": "af_past",
        "backfill list af_past": "2024-01-20",
        "variables delete af_ctl": "",
        "variables delete af_ctl_json": "",
        "pools delete af_ctl": "",
    }
    results = run_airflowctl(cluster, tmp_path, *(command.split() for command in commands))
    for (command, expected), (code, output) in zip(commands.items(), results, strict=True):
        assert code == 0 and expected in output, (command, output)
    assert cluster.api("GET", "/connections/af_ctl")["password"] == "hunter2"
    v2.delete("/connections/af_ctl")
    wait_for(lambda: v2.get("/backfills", dag_id="af_past")["backfills"][0]["completed_at"])
    assert [run["state"] for run in cluster.runs("af_past")] == ["success", "success"]
