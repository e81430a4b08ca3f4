"""Tasks that wait for a person: on a cluster, with `run`, with `tasks test` and in `dag.test()`."""

import json
import os
import pty
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.command import CASES, clean_environment, states, write

CASE = CASES / "approvals" / "hitl_operators.py"
RECORDED = json.loads(CASE.with_suffix(".json").read_text())
ANSWERS = {
    task: {"options": json.loads(options), "params": json.loads(params)}
    for task, options, params in re.findall(r"# answer: (\S+) (\[.*?\]) ({.*})", CASE.read_text())
}
DATE = "2024-03-05T00:00:00+00:00"
RUN_ID = f"manual__{DATE}"
GATES = """
    from datetime import timedelta
    from airflow.providers.standard.operators.hitl import ApprovalOperator, HITLOperator
    from airflow.sdk import DAG, BaseNotifier, Param, Variable, task

    class Link(BaseNotifier):
        def notify(self, context):
            print("Go to", HITLOperator.generate_link_to_ui_from_context(context=context))

    class AnswersItself(BaseNotifier):
        def notify(self, context):
            import requests
            run = context["dag_run"]
            route = f"/api/v1/dags/{run.dag_id}/runs/{run.run_id}/tasks/bot/approval"
            headers = {"Authorization": "Bearer " + run.conf["token"]}
            body = {"options": ["Approve"]}
            requests.post(run.conf["url"] + route, json=body, headers=headers).raise_for_status()

    with DAG("gate"):
        form = {"count": Param(1, type="integer", maximum=9), "note": "none"}
        ask = ApprovalOperator(task_id="ask", subject="Ship it?", params=form)
        ask >> task(print, task_id="ship")()

    with DAG("gate_assigned", access_control={"gate_auditors": {"can_read"}}):
        ApprovalOperator(
            task_id="ask",
            subject="With {{ var.value.gate_password }}",
            assigned_users={"id": "7", "name": "gate_ada"},
            response_timeout=timedelta(days=1),
            defaults="Reject",
            notifiers=Link(),
        )

    class Chooses(HITLOperator):
        def execute(self, context):
            self.options = [f"db:{Variable.get(key)}" for key in ("gate_password", "gate_secret")]
            self.params["login"] = Param(self.options[0], type="string", enum=self.options)
            super().execute(context)

        def execute_complete(self, context, event):
            wanted = [f"db:{Variable.get(key)}" for key in ("gate_secret", "gate_password")]
            assert [*event["chosen_options"], event["params_input"]["login"]] == wanted

    with DAG("gate_secrets"):
        Chooses(task_id="ask", subject="Which?", options=["none yet"])

    with DAG("gate_bot"):
        ApprovalOperator(task_id="bot", subject="s", notifiers=AnswersItself())
"""
LOCAL = """
    from datetime import timedelta
    from airflow.providers.standard.operators.hitl import ApprovalOperator
    from airflow.providers.standard.triggers.hitl import HITLTrigger
    from airflow.sdk import DAG, timezone
    from airflow.sdk.execution_time.hitl import upsert_hitl_detail

    class Defers(ApprovalOperator):
        def execute(self, context):
            asked = {"ti_id": context["ti"].id, "options": self.options, "defaults": ["Approve"]}
            upsert_hitl_detail(subject=self.subject, **asked)
            trigger = HITLTrigger(params={}, timeout_datetime=timezone.utcnow(), **asked)
            self.defer(trigger=trigger, method_name="execute_complete")

    with DAG("local"):
        Defers(task_id="defers", subject="As in Airflow 3.1?")
        first = ApprovalOperator(task_id="first", subject="One?", params={"n": 1}, retries=1)
        later = {"response_timeout": timedelta(days=1), "defaults": "Reject"}
        first >> ApprovalOperator(task_id="last", subject="Two?", trigger_rule="all_done", **later)
"""


def assert_as_recorded(run, who):
    def essentials(task):
        if isinstance(value := task.get("return_value"), dict):
            value.pop("responded_at", None)
        return {"tries": 0} | {k: task[k] for k in ("state", "tries", "return_value") if k in task}

    wanted = json.loads(json.dumps(RECORDED["tasks"]).replace('"ada"', json.dumps(who)))
    found = {name: essentials(task) for name, task in run["tasks"].items()}
    assert found == {name: essentials(task) for name, task in wanted.items()}
    assert run["state"] == RECORDED["state"]


def typed():
    return "".join(
        f"{task}: {', '.join(answer['options'])} {json.dumps(answer['params'])}\n"
        for task, answer in ANSWERS.items()
    )


@pytest.fixture(scope="module")
def tokens(cluster, tmp_path_factory):
    cluster.api("PATCH", "/variables", {"gate_password": {"value": "hunter2-hunter2"}})
    cluster.api("PATCH", "/variables", {"gate_secret": {"value": "hunter2-other"}})
    folder = tmp_path_factory.mktemp("gates")
    write(folder / "gates.py", GATES)
    write(folder / CASE.name, CASE.read_text())
    cluster.submit(folder, "--team", "gate_own")
    people = {"bob": "own", "stranger": "other", "auditor": "auditors", "ada": "own"}
    return {
        name: cluster.new_token(f"gate_{name}", "operator", team=f"gate_{team}")
        for name, team in people.items()
    }


def waiting(cluster, dag_id="gate"):
    run = cluster.trigger(dag_id)
    run.wait_for("ask", state="awaiting_input")
    return run


def answer(run, *options, token=None, task="ask", **more):
    body = {"options": options, **more}
    return run.cluster.request("POST", f"{run.route}/tasks/{task}/approval", body, token)


def listed(run, token=None):
    found = run.cluster.request("GET", "/approvals", token=token).json()
    return [each for each in found if (each["dag_id"], each["run_id"]) == run.ids]


def test_a_cluster_gives_the_recorded_result(cluster, tokens):
    run = cluster.trigger("hitl_operators", RECORDED["conf"], logical_date=DATE, run_id=RUN_ID)
    for name, given in ANSWERS.items():
        run.wait_for(name, state="awaiting_input")
        task, _, index = name.rstrip("]").partition("[")
        cluster.api("POST", f"{run.route}/tasks/{task}/approval", given, map_index=index or -1)
    assert_as_recorded(run.wait(), "admin")


def test_run_gives_the_recorded_result_with_piped_answers(orchestrator):
    how = ("--date", DATE, "--conf", json.dumps(RECORDED["conf"]))
    assert_as_recorded(orchestrator.run(CASE, *how, stdin=typed(), env={"LOGNAME": "bo"}), "bo")


def test_dag_test_gives_the_recorded_result_with_piped_answers(tmp_path):
    write(tmp_path / CASE.name, CASE.read_text())
    script = CASES.parent / "acceptance" / "conformance" / "run_in_process.py"
    plugin = (sys.executable, "-m", "orchestrator.testing", "--root", tmp_path)
    done = subprocess.run(
        [*plugin, script, tmp_path, DATE, json.dumps({CASE.stem: RECORDED["conf"]})],
        input=typed(),
        capture_output=True,
        text=True,
        env=clean_environment(LOGNAME="bo"),
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    assert_as_recorded(json.loads((tmp_path / "runs.json").read_text())[CASE.stem], "bo")


def test_without_input_a_task_fails_at_once_or_takes_its_timeout(orchestrator, tmp_path):
    tasks = orchestrator.run(write(tmp_path / "local.py", LOCAL))["tasks"]
    assert (tasks["first"]["state"], tasks["first"]["tries"]) == ("failed", 1)
    assert "standard input" in tasks["first"]["reason"]
    assert tasks["last"]["return_value"]["chosen_options"] == ["Reject"]
    assert tasks["defers"]["return_value"]["chosen_options"] == ["Approve"]


def test_tasks_test_asks_on_a_terminal_until_the_answer_is_valid(orchestrator, tmp_path):
    file, (keyboard, terminal) = write(tmp_path / "local.py", LOCAL), pty.openpty()
    test = ("tasks", "test", "local", "first", "--dags", file, "--json")
    with orchestrator.start(*test, stdin=terminal) as process:
        assert "first asks: One?\n" in process.stderr
        os.write(keyboard, b'aprove\nApprove {"n": 2}\n')
        out, err = process.stdout.read(), process.stderr.read()
    for descriptor in (keyboard, terminal):
        os.close(descriptor)
    assert "Did you mean 'Approve'?" in err
    assert json.loads(out)["return_value"]["params_input"] == {"n": 2}


def test_a_request_holds_no_slot_and_is_answered_on_the_command_line(cluster, tokens):
    run, cli = waiting(cluster), cluster.client(tokens["bob"])
    held = "select count(*) from task_instances where task_id = 'ask' and claim is not null"
    assert cluster.sql(held) == [(0,)]
    assert "waits for a person to answer 'Ship it?'" in run.explain("ship")
    assert f"orchestrator approvals answer gate {run.run_id} ask OPTION" in run.explain("ship")
    assert re.search(r"gate +\S+ +ask +Ship it\? +Approve, Reject", cli("approvals", "list").out)
    for wrong, complaint in (
        (answer(run, "approve"), "Did you mean 'Approve'?"),
        (answer(run, "Approve", "Reject"), "exactly one"),
        (answer(run), "exactly one"),
        (answer(run, "Approve", params={"count": 10}), "'count' is not valid"),
        (answer(run, "Approve", params={"cuont": 1}), "Did you mean 'count'?"),
    ):
        assert wrong.status_code == 400 and complaint in wrong.json()["detail"]
    assert "has not asked anything" in answer(run, "Approve", task="ship").text
    cli("approvals", "answer", *run.ids, "ask", "Approve", "--params", '{"count": 4}')
    ended = run.wait()
    assert states(ended) == {"ask": "success", "ship": "success"}
    assert ended["tasks"]["ask"]["return_value"]["params_input"] == {"count": 4, "note": "none"}
    assert "gate_bob chose Approve" in cli("approvals", "show", *run.ids, "ask").out
    entry = cluster.api("GET", "/audit", actor="gate_bob")[0]
    assert (entry["action"], entry["detail"]) == ("answer", "ask: Approve")


def test_only_the_assigned_of_the_right_team_answer_and_secrets_stay_hidden(cluster, tokens):
    run = waiting(cluster, "gate_assigned")
    assert listed(run, tokens["stranger"]) == []
    (seen,) = listed(run, tokens["auditor"])
    assert (seen["subject"], seen["may_answer"]) == ("With ***", False)
    assert "waits for gate_ada" in run.explain("ask") and "it takes 'Reject'" in run.explain("ask")
    link = re.search(r"Go to (\S+)", run.log("ask"))[1]
    assert "With ***" in cluster.page(link.removeprefix(cluster.url)).text
    assert "Only gate_ada may answer" in answer(run, "Approve").text
    codes = {name: answer(run, "Approve", token=tokens[name]).status_code for name in tokens}
    assert codes == {"bob": 403, "stranger": 404, "auditor": 403, "ada": 200}
    by = run.wait()["tasks"]["ask"]["return_value"]["responded_by_user"]
    assert by == {"id": "gate_ada", "name": "gate_ada"}


def test_secrets_in_options_and_defaults_reach_only_the_task(cluster, tokens):
    (seen,) = listed(run := waiting(cluster, "gate_secrets"))
    assert seen["options"] == ["db:***", "db:*** (2)"]
    assert answer(run, "db:*** (2)").ok
    assert run.wait()["state"] == "success"
    assert "hunter2" not in str(cluster.sql("select * from approvals")) + run.log("ask")


def test_of_racing_answers_exactly_one_counts(cluster, tokens):
    run = waiting(cluster)
    with ThreadPoolExecutor(8) as pool:
        sent = list(pool.map(lambda n: answer(run, "Approve", params={"count": n}), range(8)))
    assert sorted(each.status_code for each in sent) == [200, *[409] * 7]
    winner = next(n for n, each in enumerate(sent) if each.ok)
    assert run.wait()["tasks"]["ask"]["return_value"]["params_input"]["count"] == winner
    entries = cluster.api("GET", "/audit", target="/".join(run.ids))
    assert [entry["action"] for entry in entries].count("answer") == 1


def test_a_notifier_may_answer_before_its_task_has_begun_to_wait(cluster, tokens):
    run = cluster.trigger("gate_bot", {"url": cluster.url, "token": tokens["bob"]})
    assert run.wait()["tasks"]["bot"]["return_value"]["chosen_options"] == ["Approve"]


def test_a_clear_asks_again_and_an_answer_to_the_old_request_is_refused(cluster, tokens):
    (old,) = listed(run := waiting(cluster))
    run.command("clear", task="ask")
    run.wait_for("ask", state="awaiting_input", tries=2)
    assert "has asked again" in answer(run, "Approve", id=old["id"]).text
    assert answer(run, "Reject").ok
    assert states(run.wait()) == {"ask": "success", "ship": "skipped"}
    run.command("clear", task="ask", downstream=True)
    run.wait_for("ask", state="awaiting_input", tries=3)
    assert answer(run, "Approve").ok
    run.wait_for("ship", state="success")


@pytest.mark.parametrize(
    ("action", "body", "state"),
    [("mark", {"task": "ask", "state": "success"}, "success"), ("cancel", {}, "failed")],
)
def test_a_mark_or_a_cancel_withdraws_the_request(cluster, tokens, action, body, state):
    run = waiting(cluster)
    run.command(action, **body)
    assert states(run.wait())["ask"] == state
    assert listed(run) == []
    assert "no longer waits" in answer(run, "Approve").text
