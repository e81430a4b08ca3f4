"""Two teams on one cluster: what each sees of the other, and what is its own."""

import json
import re
from types import SimpleNamespace

import pytest
import requests
from support.command import wait_for, write

HEAD = "from airflow.sdk import DAG, Variable, task\n"
FILES = {
    "public.py": HEAD + 'with DAG("tt_public"):\n    task(print, task_id="t")()',
    "payroll.py": HEAD
    + """
from rates import RATE
with DAG("tt_payroll", tags=["tt_salaries"], access_control={"TT Audit": {"can_read"}}):
    task(print, task_id="t")() >> task(print, task_id="held", pool="tt_none", queue="tt_q")()
""",
    "rates.py": "RATE = 'confidential rate'",
    "both.py": HEAD + 'a = DAG("tt_beside")\nb = DAG("tt_bonus", access_control={})',
}
HIDDEN_WORDS = re.compile(r"payroll|tt_bonus|tt_salaries|confidential|rates\.py")


class Member:
    """An operator of one team."""

    def __init__(self, cluster, team):
        self.cluster, self.token = cluster, cluster.new_token(team, "operator")
        self.cli = cluster.client(self.token)

    def ask(self, method, route, body=None, **query):
        return self.cluster.request(method, route, body, token=self.token, params=query)

    def get(self, route, **query):
        answer = self.ask("GET", route, **query)
        assert answer.ok, answer.text
        return answer.json()

    def page(self, path):
        headers = {"Authorization": f"Bearer {self.token}"}
        return requests.get(self.cluster.url + path, headers=headers, timeout=60)

    def metric(self, name):
        found = re.search(rf"^{re.escape(name)} (\S+)", self.page("/metrics").text, re.MULTILINE)
        return float(found[1]) if found else 0


@pytest.fixture(scope="module")
def teams(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("teams") / "tt_hr"
    for name, text in FILES.items():
        write(folder / name, text)
    hr, sales, audit = (Member(cluster, name) for name in ("tt_hr", "tt_sales", "tt-audit"))
    hr.cli("submit", folder)
    return SimpleNamespace(hr=hr, sales=sales, audit=audit, folder=folder)


def test_lists_and_pages_leave_hidden_dags_out_before_they_are_paged(teams):
    def listed(member, **query):
        return [dag["dag_id"] for dag in member.get("/dags", team="tt_hr", **query)]

    assert listed(teams.hr) == ["tt_beside", "tt_bonus", "tt_payroll", "tt_public"]
    assert listed(teams.audit) == ["tt_beside", "tt_payroll", "tt_public"]
    assert listed(teams.sales, limit=1, offset=1) == ["tt_public"]
    assert listed(teams.sales, search="pay") == listed(teams.sales, tag="tt_salaries") == []
    home = teams.sales.page("/dags?team=tt_hr").text
    assert "tt_public" in home and not HIDDEN_WORDS.search(home)
    (bundle,) = (b for b in teams.sales.get("/bundles", limit=1000) if b["team"] == "tt_hr")
    assert bundle["dags"] == ["tt_beside", "tt_public"]


def test_a_bundles_code_diffs_and_errors_tell_nothing_of_its_hidden_dags(teams):
    write(teams.folder / "rates.py", "RATE = 'confidential, and higher'")
    write(teams.folder / "public.py", FILES["public.py"] + "\n# an open change")
    teams.hr.cli("submit", teams.folder)
    write(teams.folder / "payroll.py", FILES["payroll.py"] + "raise ValueError(RATE)")
    refused = teams.hr.cli("submit", teams.folder, "--json", code=2).json["id"]
    for path in (
        "/",
        "/dags/tt_public/code",
        "/dags/tt_public/code?diff=1",
        "/api/v1/load-errors?limit=1000",
        "/api/v1/dags/tt_public/versions",
        f"/api/v1/submissions/{refused}",
    ):
        assert HIDDEN_WORDS.search(teams.hr.page(path).text), path
        assert (page := teams.sales.page(path)).ok and not HIDDEN_WORDS.search(page.text), path
    assert "an open change" in teams.sales.page("/dags/tt_public/code?diff=1").text
    shared_file = teams.sales.page("/dags/tt_beside/code")
    assert "may not read" in shared_file.text and not HIDDEN_WORDS.search(shared_file.text)
    assert teams.sales.page("/dags/tt_public/code?file=rates.py").status_code == 404


def test_a_refused_submission_does_not_name_a_dag_that_was_to_be_hidden(teams, tmp_path):
    write(
        tmp_path / "a.py", HEAD + 'd = DAG("tt_bonus2", access_control={}, owner_links={"a": "b"})'
    )
    write(tmp_path / "b.py", HEAD + 'd = DAG("tt_payroll")')
    refused = teams.sales.cli("submit", tmp_path, "--name", "clash", "--json", code=2).json
    assert "belongs to another team" in refused["errors"][0]["message"]
    assert "tt_hr" not in json.dumps(refused) and refused["warnings"][0]["dag_id"] == "tt_bonus2"
    assert "tt_bonus2" not in json.dumps(teams.hr.get(f"/submissions/{refused['id']}"))


def test_usage_and_metrics_count_only_what_the_caller_may_read(cluster, teams):
    def waiting(member):
        return member.get("/pools/tt_none")["waiting"]

    cluster.api("PATCH", "/pools", {"tt_none": {"slots": 0}})
    (run := cluster.trigger("tt_payroll")).wait_for("held", state="scheduled")
    assert (waiting(teams.hr), waiting(teams.audit), waiting(teams.sales)) == (1, 1, 0)
    assert "tt_q" in teams.hr.page("/metrics").text and "tt_q" in teams.hr.page("/cluster").text
    assert "tt_q" not in teams.sales.page("/metrics").text + teams.sales.page("/cluster").text
    for name in ("open_runs", 'attempts_total{outcome="success"}', "hand_off_seconds_count"):
        name = f"orchestrator_{name}"
        wait_for(lambda n=name: teams.hr.metric(n) == teams.sales.metric(n) + 1, name)
    run.command("cancel")


def test_a_clear_follows_a_marker_only_where_the_asker_may_clear(cluster, teams, tmp_path):
    parent = """
        from airflow.providers.standard.sensors.external_task import ExternalTaskMarker
        from airflow.sdk import DAG

        with DAG("tt_parent"):
            ExternalTaskMarker(task_id="m", external_dag_id="tt_public", external_task_id="t")
    """
    teams.sales.cli("submit", write(tmp_path / "tt_parent.py", parent))
    above, below = (
        cluster.trigger(d, logical_date="2024-05-01") for d in ("tt_parent", "tt_public")
    )
    above.wait(), below.wait()

    effects = teams.sales.ask("POST", f"{above.route}/clear", {}).json()
    assert effects["applied"] and not effects["linked"]
    assert "may not clear runs of tt_public" in effects["unfollowed"][0]
    assert above.wait() and below.wait()["tasks"]["t"]["tries"] == 1

    refusal = teams.sales.cli("dags", "pause", "tt_public", code=2).err
    cluster.cli(*re.search("`orchestrator (.*)`", refusal)[1].split())
    assert re.search(r"tt_sales .* operator in tt_hr", cluster.admin("tokens", "list").out)
    assert teams.sales.ask("POST", f"{above.route}/clear", {}).json()["linked"]
    below.wait_for("t", state="success", tries=2)

    cluster.admin("tokens", "ungrant", "tt_sales", "--team", "tt_hr")
    assert teams.sales.ask("PATCH", "/dags/tt_public", {"paused": True}).status_code == 403
    assert "no grant" in cluster.cli("tokens", "ungrant", "tt_sales", "--all-teams", code=2).err


def test_a_pattern_pauses_ones_own_dags_and_names_the_rest(cluster, teams, tmp_path):
    teams.sales.cli("submit", write(tmp_path / "tt_quota.py", HEAD + 'dag = DAG("tt_quota")'))
    for dag_id in ("tt_public", "tt_quota"):
        cluster.api("PATCH", f"/dags/{dag_id}", {"paused": False})
    done = teams.sales.cli("dags", "pause", "--regex", "tt_(public|quota)", "--yes")
    assert done.out == "Paused tt_quota.\n" and "other teams': tt_public" in done.err
    assert "none of" in teams.sales.cli("dags", "pause", "--regex", "tt_public", code=2).err


def test_grants_that_make_no_sense_are_refused(cluster, teams):
    cluster.new_token("tt_worker", "worker")
    (worker,) = (t for t in cluster.api("GET", "/tokens", limit=1000) if t["name"] == "tt_worker")
    assert (worker["team"], worker["expires_at"]) == (None, None)
    for name, body, cause in (
        ("tt_worker", {"role": "viewer", "team": "a"}, "worker's token"),
        ("tt_sales", {"role": "worker", "team": "a"}, "cannot be granted"),
        ("tt_sales", {"role": "admin"}, "either a team or all"),
        ("tt_sales", {"role": "admin", "team": ""}, "must be 1 to"),
        ("tt_sales", {"role": "viewer", "team": "a", "runs_only": True}, "Only the role operator"),
        ("tt_sails", {"role": "viewer", "team": "a"}, "Did you mean 'tt_sales'"),
    ):
        answer = cluster.request("POST", f"/tokens/{name}/grants", body)
        assert answer.status_code in (400, 404) and cause in answer.json()["detail"]


def test_revoking_a_teams_last_worker_token_says_where_its_tasks_go(cluster):
    for name in ("tt_first", "tt_last"):
        cluster.new_token(name, "worker", team="tt_apart")
    assert not cluster.cli("tokens", "revoke", "tt_first").err
    assert "go to shared workers" in cluster.admin("tokens", "revoke", "tt_last").err


def test_a_token_that_manages_several_other_teams_must_name_one(cluster, teams):
    token = cluster.new_token("tt_roaming", "viewer")
    for team, status in (("tt_a", 204), ("tt_b", 400)):
        cluster.admin("tokens", "grant", "tt_roaming", "--role", "operator", "--team", team)
        answer = cluster.request("PATCH", "/variables", {"tt_roam": {"value": "1"}}, token=token)
        assert answer.status_code == status
    assert "--team" in answer.text
    assert [v["team"] for v in cluster.api("GET", "/variables", search="tt_roam")] == ["tt_a"]


def test_a_teams_variables_are_its_own(cluster, teams, tmp_path):
    hr, sales = teams.hr, teams.sales
    cluster.api("PATCH", "/variables", {"tt_region": {"value": "all"}, "tt_wide": {"value": "w"}})
    hr.cli("variables", "set", "tt_region", "north")
    assert "tasks of tt_hr still get" in cluster.cli("variables", "set", "tt_region", "all").err
    assert hr.get("/variables/tt_region")["value"] == "north"
    assert cluster.api("GET", "/variables/tt_region")["value"] == "all"
    assert cluster.cli("variables", "get", "tt_region", "--team", "tt_hr").out == "north\n"
    assert [v["team"] for v in hr.get("/variables", search="tt_region")] == [None, "tt_hr"]
    assert [v["team"] for v in sales.get("/variables", search="tt_region")] == [None]
    for method in ("GET", "DELETE"):
        assert "needs the role admin" in sales.ask(method, "/variables/tt_region").text
    assert sales.get("/exports/variables") == []
    assert cluster.request("PATCH", "/variables?team=", {"tt_x": {"value": "1"}}).status_code == 400

    exported = cluster.cli("variables", "export")
    assert exported.json["tt_region"] == "all" and "tt_hr" in exported.err
    file = write(tmp_path / "v.json", json.dumps({"tt_region": "south", "tt_wide": "ours"}))
    hr.cli("variables", "import", file, "-a", "skip")
    assert hr.cli("variables", "export").json == {"tt_region": "north", "tt_wide": "ours"}
    assert cluster.api("GET", "/audit", target="tt_wide")[0]["detail"] == "added; team tt_hr"


def test_an_export_names_every_team_that_it_leaves_out(cluster):
    names = [f"tt_left_out_{n}" for n in range(8)]
    for team in names:
        cluster.api("PATCH", f"/variables?team={team}", {"tt_own": {"value": "1"}})
    assert ", ".join(names) in cluster.cli("variables", "export").err


def test_a_file_follows_the_value_that_its_team_sees(cluster, teams, tmp_path):
    def wait_for_task(task_id):
        wait_for(lambda: task_id in teams.sales.get("/dags/tt_reader")["tasks"], task_id)

    cluster.api("PATCH", "/variables", {"tt_name": {"value": "of_all"}})
    code = HEAD + 'with DAG("tt_reader"):\n    task(print, task_id=Variable.get("tt_name"))()'
    teams.sales.cli("submit", write(tmp_path / "tt_reader.py", code))
    assert teams.sales.ask("PATCH", "/variables", {"tt_name": {"value": "of_sales"}}).ok
    wait_for_task("of_sales")
    cluster.api("POST", "/bundles/tt_sales/tt_reader/transfer", {"team": "tt_hr"})
    wait_for_task("of_all")


def test_a_teams_connections_and_pools_are_its_own(cluster, teams):
    hr, sales = teams.hr, teams.sales
    cluster.api("POST", "/connections", [{"conn_id": "tt_db", "host": "shared", "password": "a"}])
    hr.cli("connections", "add", "tt_db", "--conn-uri", "postgres://me:of-hr@hr-host/x")
    hr.cli("connections", "edit", "tt_db", "--conn-host", "hr-next")
    assert [(c["host"], c["password"]) for c in hr.get("/exports/connections")] == [
        ("hr-next", "of-hr")
    ]
    assert cluster.api("GET", "/connections/tt_db")["host"] == "shared"
    assert "hr-next" not in sales.page("/cluster/connections").text + str(sales.get("/connections"))
    assert sales.ask("PATCH", "/connections/tt_db", {"host": "mine"}).status_code == 403

    cluster.api("PATCH", "/pools", {"tt_pool": {"slots": 9}})
    assert hr.cli("pools", "set", "tt_pool", 2, "--json").json["team"] == "tt_hr"
    assert [member.get("/pools/tt_pool")["slots"] for member in (hr, sales)] == [2, 9]
    assert sales.ask("DELETE", "/pools/tt_pool").status_code == 403
    assert hr.ask("DELETE", "/pools/tt_pool").ok and hr.get("/pools/tt_pool")["slots"] == 9
