"""Every route of the server, as every kind of caller, against a table of what is allowed."""

import re
from typing import NamedTuple

import pytest
import requests
from support.command import write

from orchestrator.core.permissions import Role
from orchestrator.web import app
from orchestrator.web.airflow_api.serving import ROUTER

CODE = """
    from datetime import datetime
    from airflow.sdk import DAG, Asset, task

    with DAG("{}", schedule="@daily", start_date=datetime(2024, 1, 1), access_control={}) as dag:
        first = task(print, task_id="first", outlets=[Asset(dag.dag_id + "_asset")])()
        # The run stays open, so that those who may delete the DAG are told to wait.
        first >> task(print, task_id="last", queue="walk_unserved")()
"""
NARROWING = {"walk_reads": {"can_read"}, "walk_edits": {"can_edit"}}

# The role of each caller's token, its team, and a grant.
CALLERS = {
    "own viewer": ("viewer", "walk_own", None),
    "own operator": ("operator", "walk_own", None),
    "own admin": ("admin", "walk_own", None),
    "other viewer": ("viewer", "walk_other", None),
    "other operator": ("operator", "walk_other", None),
    "other admin": ("admin", "walk_other", None),
    "granted operator": ("viewer", "walk_other", {"role": "operator", "team": "walk_own"}),
    "granted team admin": ("viewer", "walk_other", {"role": "admin", "team": "walk_own"}),
    "viewer of all": ("viewer", "walk_other", {"role": "viewer", "all_teams": True}),
    "operator of all": ("viewer", "walk_other", {"role": "operator", "all_teams": True}),
    "on call": ("viewer", "walk_other", {"role": "operator", "all_teams": True, "runs_only": True}),
    "operator named to read": ("operator", "walk_reads", None),
    "viewer named to edit": ("viewer", "walk_edits", None),
    "operator named to edit": ("operator", "walk_edits", None),
    "worker": ("worker", None, None),
}
ADMINS = {"own admin", "other admin"}
MANAGERS = ADMINS | {"own operator", "granted operator", "granted team admin", "operator of all"}
RUNNERS = MANAGERS | {"on call"}
EVERYONE = CALLERS.keys() - {"worker"}
OPERATORS = RUNNERS | {"other operator", "operator named to read", "operator named to edit"}
OUTSIDERS = {"other viewer", "other operator"}  # from whom the narrowed DAG is hidden


class Rule(NamedTuple):
    """Who is let through, what they send, and the status that they get. Little of it changes."""

    allowed: set
    status: int = 200
    body: object = None
    query: str = ""


API, DAG = "/api/v1", "/dags/{dag_id}"
RUN = DAG + "/runs/{run_id}"
TASK = RUN + "/tasks/{task_id}"
READ, TEAMS = Rule(EVERYONE), "team=walk_own"
DRY = {"dry_run": True}
AIRFLOW, NEW_YEAR = "https://airflow.example.com/api/v2", "2024-01-01T00:00:00Z"
NEXT_RUN = {
    "logical_date": NEW_YEAR,
    "interval": {"start": NEW_YEAR, "end": NEW_YEAR},
    "run_after": NEW_YEAR,
}
TABLE = {
    f"GET {API}/dags": READ,
    f"GET {API}{DAG}": READ,
    f"GET {API}{DAG}/upcoming": READ,
    f"GET {API}{DAG}/graph": Rule(EVERYONE, query="format=dot"),
    f"GET {API}{DAG}/versions": READ,
    f"GET {API}{DAG}/runs": READ,
    f"GET {API}{RUN}": READ,
    f"GET {API}{TASK}": READ,
    f"GET {API}{TASK}/log": READ,
    f"GET {API}{TASK}/explanation": READ,
    f"GET {API}{TASK}/replay": READ,
    f"GET {API}{TASK}/replay/files": READ,
    f"POST {API}{TASK}/replay/answers": Rule(EVERYONE, body={"type": "FindRuns", "limit": 1}),
    f"GET {API}/runs": READ,
    f"GET {API}/failures": READ,
    f"POST {API}/failures/{{group_id}}/rerun": Rule(OPERATORS, 404, DRY),
    f"GET {API}/approvals": READ,
    f"GET {API}{TASK}/approval": Rule(EVERYONE, 404),
    f"POST {API}{TASK}/approval": Rule(RUNNERS, 404, {"options": ["Approve"]}),
    f"GET {API}/assets": READ,
    f"GET {API}/assets/detail": Rule(EVERYONE, query="uri=walk_open_asset"),
    f"POST {API}/assets/updates": Rule(RUNNERS, 201, {"uri": "walk_open_asset"}),
    f"PATCH {API}{DAG}": Rule(RUNNERS, 200, {"paused": True}),
    f"POST {API}{DAG}/runs": Rule(RUNNERS, 409, {"run_id": "open"}),
    f"POST {API}{DAG}/backfills": Rule(
        RUNNERS, 200, {"first": "2024-01-01", "last": "2024-01-02", **DRY}
    ),
    f"POST {API}{DAG}/clear": Rule(
        RUNNERS, 200, {"first": "2024-01-01", "last": "2024-01-02", **DRY}
    ),
    f"GET {API}/backfills": READ,
    f"GET {API}/backfills/{{backfill_id}}": Rule(EVERYONE, 404),
    f"PATCH {API}/backfills/{{backfill_id}}": Rule(OPERATORS, 404, {"paused": True}),
    f"POST {API}/backfills/{{backfill_id}}/cancel": Rule(OPERATORS, 404),
    f"POST {API}{RUN}/clear": Rule(RUNNERS, 200, {"latest": True, **DRY}),
    f"POST {API}{RUN}/mark": Rule(RUNNERS, 200, {"task": "last", "state": "failed", **DRY}),
    f"PUT {API}{RUN}/note": Rule(RUNNERS, 204, {"note": None}),
    f"PUT {API}{TASK}/note": Rule(RUNNERS, 204, {"note": None}),
    f"POST {API}{RUN}/cancel": Rule(RUNNERS, 200, DRY),
    f"DELETE {API}{DAG}": Rule(MANAGERS, 409),
    f"POST {API}{DAG}/rollback": Rule(MANAGERS, 404, {"version": 999}),
    f"POST {API}{DAG}/reload": Rule(MANAGERS, 202),
    f"POST {API}{DAG}/transfer": Rule(ADMINS, 400, {"team": "?", "bundle": "?"}),
    f"GET {API}/takeovers": READ,
    f"POST {API}/takeovers/resume": Rule(OPERATORS, 200, {"last": {}}),
    f"GET {API}{DAG}/takeover": READ,
    f"GET {API}{DAG}/takeover/own-runs": READ,
    f"POST {API}{DAG}/takeover/next-run": Rule(
        EVERYONE, 200, {"dialect": 3, "last": None, "at": NEW_YEAR}
    ),
    f"POST {API}{DAG}/takeover/rendering": Rule(RUNNERS, 200, {"dialect": 3}),
    f"POST {API}{DAG}/takeover/outlook": Rule(MANAGERS, 200, NEXT_RUN),
    f"PUT {API}{DAG}/takeover": Rule(MANAGERS, 400, {"stage": "adopted", "api_url": AIRFLOW}),
    f"POST {API}{DAG}/takeover/offers": Rule(MANAGERS, 409, {"runs": []}),
    f"POST {API}{DAG}/takeover/parts": Rule(MANAGERS, 409, {"run_id": "open"}),
    f"POST {API}{DAG}/takeover/assets": Rule(MANAGERS, 409, {"events": []}),
    f"GET {API}/bundles": READ,
    f"GET {API}/load-errors": READ,
    f"GET {API}/submissions/{{submission_id}}": READ,
    f"POST {API}/bundles/{{name}}/versions": Rule(MANAGERS, 400, query=f"root=dags&{TEAMS}"),
    f"POST {API}/bundles/{{name}}/previews": Rule(MANAGERS, 400, query=f"root=dags&{TEAMS}"),
    f"GET {API}/previews/{{preview_id}}": Rule(OPERATORS, 404),
    f"POST {API}/bundles/{{team}}/{{name}}/transfer": Rule(ADMINS, 404, {"team": "walk_other"}),
    f"GET {API}/workers": READ,
    f"POST {API}/workers/{{name}}/drain": Rule(ADMINS, 404),
    f"GET {API}/pools": READ,
    f"GET {API}/pools/{{name}}": Rule(EVERYONE, 404, query=TEAMS),
    f"PATCH {API}/pools": Rule(MANAGERS, 204, {}, TEAMS),
    f"DELETE {API}/pools/{{name}}": Rule(MANAGERS, 404, query=TEAMS),
    f"GET {API}/variables": Rule(OPERATORS),
    f"GET {API}/variables/{{key}}": Rule(MANAGERS, 404, query=TEAMS),
    f"GET {API}/exports/variables": Rule(MANAGERS, query=TEAMS),
    f"PATCH {API}/variables": Rule(MANAGERS, 204, {}, TEAMS),
    f"DELETE {API}/variables/{{key}}": Rule(MANAGERS, 404, query=TEAMS),
    f"GET {API}/connections": Rule(OPERATORS),
    f"GET {API}/connections/{{conn_id}}": Rule(MANAGERS, 404, query=TEAMS),
    f"GET {API}/exports/connections": Rule(MANAGERS, query=TEAMS),
    f"POST {API}/connections": Rule(MANAGERS, 204, [], TEAMS),
    f"POST {API}/connections/test": Rule(MANAGERS, 404, {"conn_id": "walk_nothing"}, TEAMS),
    f"PATCH {API}/connections/{{conn_id}}": Rule(MANAGERS, 404, {"host": "h"}, TEAMS),
    f"DELETE {API}/connections/{{conn_id}}": Rule(MANAGERS, 404, query=TEAMS),
    f"GET {API}/tokens": Rule(ADMINS),
    f"POST {API}/tokens": Rule(ADMINS, 400, {"name": "?", "role": "admin"}),
    f"DELETE {API}/tokens/{{name}}": Rule(ADMINS, 404),
    f"POST {API}/tokens/{{name}}/grants": Rule(ADMINS, 404, {"role": "admin", "all_teams": True}),
    f"DELETE {API}/tokens/{{name}}/grants": Rule(ADMINS, 404, query=TEAMS),
    f"GET {API}/audit": Rule(ADMINS),
    f"GET {API}/login-link": READ,
    f"GET {API}/openapi.json": READ,
    f"GET {API}/docs": READ,
    "GET /metrics": READ,
    "GET /static/{edition}/{name}": Rule(EVERYONE, 404),
    "GET /": Rule(EVERYONE, query="team=*"),
    "GET /failures/{group_id}": Rule(EVERYONE, 404),
    "GET /dags": READ,
    "GET /runs": READ,
    f"GET {DAG}": READ,
    f"GET {DAG}/grid": READ,
    f"GET {DAG}/timeline": READ,
    f"GET {DAG}/code": READ,
    f"GET {DAG}/runs": READ,
    f"GET {DAG}/trigger": READ,
    **{f"GET {DAG}/{page}": READ for page in ("backfill", "clear", "docs", "dependencies")},
    "GET /backfills": READ,
    "GET /backfills/{backfill_id}": Rule(EVERYONE, 404),
    "GET /dependencies": READ,
    "GET /assets/named": Rule(EVERYONE, 422),
    "GET /assets/{asset_id}": Rule(EVERYONE, 404),
    f"GET {DAG}/panel": Rule(EVERYONE, query="run=open&task=first&tab=xcom"),
    f"GET {DAG}/runs/{{run}}": READ,
    f"GET {DAG}/runs/{{run}}/timeline": READ,
    f"GET {DAG}/runs/{{run}}/code": READ,
    f"GET {TASK}/log": READ,
    f"GET {TASK}/log/lines": READ,
    f"GET {TASK}/log/matches": READ,
    f"GET {TASK}/log.txt": READ,
    f"GET {TASK}/required_actions": Rule(EVERYONE, 404),
    "GET /approvals": READ,
    "GET /assets": READ,
    "GET /cluster": READ,
    "GET /cluster/pools": READ,
    "GET /cluster/variables": Rule(OPERATORS),
    "GET /cluster/connections": Rule(OPERATORS),
    "GET /cluster/tokens": Rule(ADMINS),
    "GET /cluster/audit": Rule(ADMINS),
}
# These are open to all, or have callers of their own, and their own tests.
ELSEWHERE = re.compile(r"\w+ /(health|login|logout|gateway)(/.*)?")


def every_route():
    for prefix, routers in app.ROUTERS.items():
        for route in (route for router in routers for route in router.routes):
            for method in getattr(route, "methods", ["WEBSOCKET"]):
                yield f"{method} {prefix}{route.path.replace(':path', '')}"


@pytest.fixture(scope="module")
def ask(cluster, tmp_path_factory):
    """Makes a request as one of the callers, about one of two DAGs that have an open run."""
    folder = tmp_path_factory.mktemp("walk")
    write(folder / "open.py", CODE.format("walk_open", None))
    write(folder / "narrowed.py", CODE.format("walk_narrowed", NARROWING))
    submission = cluster.submit(folder, "--team", "walk_own", "--json").json["id"]
    runs = [cluster.trigger(dag_id, run_id="open") for dag_id in ("walk_open", "walk_narrowed")]
    tokens = {"wrong token": "orc_wrong"}
    for caller, (role, team, grant) in CALLERS.items():
        name = f"walk_{caller.replace(' ', '_')}"
        tokens[caller] = cluster.new_token(name, role, team=team)
        if grant:
            cluster.api("POST", f"/tokens/{name}/grants", grant)
    for run in runs:
        run.wait_for("last", state="scheduled")

    def send(caller, route, dag_id, rule=None):
        rule = rule or TABLE[route]
        known = {"dag_id": dag_id, "run_id": "open", "run": "open", "task_id": "first"}
        known |= {"submission_id": str(submission), "backfill_id": "0", "asset_id": "0"}
        known |= {
            "dag_run_id": "open",
            "map_index": "-1",
            "try_number": "1",
            "preview_id": str(2**40),
        }
        method, path = route.split()
        path = re.sub(r"\{(\w+)\}", lambda part: known.get(part[1], "walk_nothing"), path)
        headers = {"Authorization": f"Bearer {tokens[caller]}"} if caller in tokens else {}
        url, body = f"{cluster.url}{path}?{rule.query}", rule.body
        return session.request(method, url, json=body, headers=headers, timeout=60)

    with requests.Session() as session:
        yield send
    for run in runs:
        run.command("cancel")


def test_the_table_has_every_route_and_no_other(cluster):
    routes = set(every_route())
    assert {route for route in routes if not ELSEWHERE.fullmatch(route)} == TABLE.keys()
    paths = cluster.api("GET", "/openapi.json")["paths"]
    assert {f"{method.upper()} {path}" for path in paths for method in paths[path]} <= routes


@pytest.mark.parametrize("route", TABLE)
def test_each_caller_gets_what_the_table_says(ask, route):
    rule = TABLE[route]
    expected = {caller: rule.status if caller in rule.allowed else 403 for caller in CALLERS}
    expected |= {"no token": 401, "wrong token": 401}
    answers = {caller: ask(caller, route, "walk_open") for caller in expected}
    assert {caller: answer.status_code for caller, answer in answers.items()} == expected
    assert "opens only the gateway" in answers["worker"].text
    for caller in OUTSIDERS:
        assert "narrowed" not in answers[caller].text
        if DAG in route and rule.allowed in (RUNNERS, MANAGERS):
            assert "belongs to the team 'walk_own'" in answers[caller].text
            assert "--role operator --team walk_own`" in answers[caller].text


@pytest.mark.parametrize("route", [route for route in TABLE if DAG in route])
def test_a_narrowed_dag_is_shared_with_those_named_and_unknown_to_the_rest(ask, route):
    rule = TABLE[route]
    allowed = rule.allowed | ({"operator named to edit"} if rule.allowed is RUNNERS else set())
    expected = {c: rule.status if c in allowed else 403 for c in CALLERS if c not in OUTSIDERS}
    assert {c: ask(c, route, "walk_narrowed").status_code for c in expected} == expected
    for caller in OUTSIDERS:
        # A near miss of its id, for which a reader would be told "Did you mean".
        hidden, unknown = (ask(caller, route, each) for each in ("walk_narrowed", "walk_narrowex"))
        assert hidden.status_code == unknown.status_code and hidden.status_code in (403, 404)
        assert hidden.text == unknown.text.replace("walk_narrowex", "walk_narrowed")
        assert "walk_narrowed" not in unknown.text


def test_the_reference_shows_the_least_role_that_each_route_lets_in(ask, cluster):
    line = r'"method">(\w+)</span> <span class="route">(.*?)</span>.*?data-role>(.*?)<'
    page = cluster.page(f"{API}/docs").text.replace("<wbr>", "")
    shown = {(f"{method} {path}", role) for method, path, role in re.findall(line, page)}
    paths = cluster.api("GET", "/openapi.json")["paths"]
    assert len(shown) == sum(map(len, paths.values())) and ("GET /health", "no token") in shown
    for route, role in shown - {("GET /health", "no token")}:
        answers = ((each, ask(f"own {each}", route, "walk_open")) for each in Role)
        assert next(each for each, answer in answers if answer.status_code != 403) == role, route


# Airflow's API has too many operations to try each with every caller. Its services are those above,
# so here each is tried with the callers that must be turned away.
AIRFLOW_OPEN = re.compile(r"\w+ /airflow(/api/v\d)?/(version|(monitor/)?health|auth/token(/cli)?)")
# For those that change a DAG: what makes the request a valid one, by the end of its path.
AIRFLOW_BODIES = {
    r"v\d/dags/\{dag_id\}": {"is_paused": True},
    r"POST .*/dagRuns": {"logical_date": None},
    r"PATCH .*/dagRuns": {"actions": [{"action": "delete", "entities": ["open"]}]},
    r"/dagRuns/\{run_id\}": {"state": "failed"},
    r"/clearDagRuns": {"dag_runs": [{"dag_run_id": "open"}]},
    r"/updateTaskInstancesState": {"task_id": "last", "dag_run_id": "open", "new_state": "failed"},
    r"/taskInstances": {
        "actions": [{"action": "update", "entities": [{"task_id": "last", "note": "x"}]}]
    },
    r"(\{task_id\}|\{map_index\})(/dry_run)?": {"new_state": "failed"},
    r"/setNote": {"note": "x"},
    r"/xcomEntries": {"key": "k", "value": 1},
    r"\{key\}": {"value": 1},
    r"/hitlDetails": {"chosen_options": ["Approve"]},
}
AIRFLOW_ROUTES = {
    f"{each.method} /airflow{re.sub(r':(int|path)', '', each.path)}": each
    for each in ROUTER.operations
}


def airflow_rule(route):
    bodies = (body for end, body in AIRFLOW_BODIES.items() if re.search(f"{end}$", route))
    return Rule(set(), body=next(bodies, {}), query="interval=1" if route.endswith("/wait") else "")


def test_no_operation_of_airflows_api_is_for_strangers_and_no_change_for_viewers(ask):
    for route, operation in AIRFLOW_ROUTES.items():
        assert (operation.role is None) == bool(AIRFLOW_OPEN.fullmatch(route)), route
        if operation.role is None:
            continue
        expected = {"no token": 403 if "/v1/" in route else 401, "wrong token": 403, "worker": 403}
        if operation.is_served and operation.method != "GET" and not route.endswith("/list"):
            expected["own viewer"] = 403
        found = {c: ask(c, route, "walk_open", airflow_rule(route)).status_code for c in expected}
        assert found == expected, route


def test_airflows_api_hides_a_narrowed_dag_and_lets_no_other_team_change_an_open_one(ask):
    about_a_dag = {r: each for r, each in AIRFLOW_ROUTES.items() if "{dag_id}" in r}
    for route, operation in about_a_dag.items():
        rule = airflow_rule(route)
        hidden, unknown = (ask("other operator", route, f"walk_narrowe{c}", rule) for c in "dx")
        assert hidden.status_code == unknown.status_code != 500, route
        assert hidden.text == unknown.text.replace("walk_narrowex", "walk_narrowed"), route
        # These name something that is not there, which is found out first.
        is_idle = re.search(r"taskGroupInstances|queuedEvent|hitlDetails", route)
        if operation.role is Role.OPERATOR and not is_idle:
            answer = ask("other operator", route, "walk_open", rule)
            assert "belongs to the team 'walk_own'" in answer.text, (route, answer.text)
