import html
import re
from urllib.parse import quote
from xml.etree import ElementTree

import pygraphviz
import requests
from support.command import write

ONE_TASK = 'with DAG(ID):\n    step("only")'


def logged_in(cluster, token=None):
    browser = requests.Session()
    home = browser.get(cluster.client(token or cluster.token)("ui").out.strip())
    assert home.url == f"{cluster.url}/"
    return browser, home


def text_of(response):
    assert response.ok, response.text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


def test_neither_the_login_link_nor_the_cookie_is_a_token(cluster):
    ticket = cluster.api("GET", "/login-link")["path"].partition("=")[2]
    browser, home = logged_in(cluster)
    (cookie,) = browser.cookies
    assert "HttpOnly" in home.history[0].headers["Set-Cookie"]
    assert "unsafe" not in home.headers["Content-Security-Policy"]
    for sealed in (ticket, cookie.value):
        assert cluster.token not in sealed
        assert cluster.request("GET", "/dags", token=sealed).status_code == 401
    assert requests.get(cluster.url, cookies={cookie.name: ticket}).status_code == 401


def test_an_old_or_mangled_link_does_not_log_in(cluster):
    expired = cluster.api("GET", "/login-link")["path"].partition("=")[2]
    cluster.sql("UPDATE sessions SET expires_at = now() WHERE is_link")
    for ticket in (expired, "nonsense", "ü"):
        answer = requests.get(f"{cluster.url}/login", {"ticket": ticket})
        assert answer.status_code == 401 and "has expired" in answer.text and not answer.cookies


def test_a_cookie_works_only_from_our_own_pages_and_only_while_its_token_does(cluster, probe):
    probe.submit(cluster, ONE_TASK)
    browser, home = logged_in(cluster, cluster.new_token(probe.dag_id, "operator", team="admin"))
    proof = {"X-CSRF-Token": re.search(r'name="csrf-token" content="(.*?)"', home.text)[1]}
    route = f"{cluster.url}/api/v1/dags/{probe.dag_id}/runs"
    for headers in ({}, {"X-CSRF-Token": "guessed"}):
        assert browser.post(route, headers=headers).status_code == 403
    assert browser.post(route, headers=proof).status_code == 201
    assert browser.get(f"{cluster.url}/api/v1/login-link", headers=proof).status_code == 403
    cluster.api("DELETE", f"/tokens/{probe.dag_id}")
    assert browser.get(cluster.url).status_code == 401


def test_every_page_of_a_dag_opens_before_its_first_run_and_with_no_tasks(cluster, probe):
    probe.submit(cluster, f'{ONE_TASK}\nnothing = DAG(ID + "_empty")')
    cluster.trigger(f"{probe.dag_id}_empty").wait()
    for dag_id in (probe.dag_id, f"{probe.dag_id}_empty"):
        for view in ("", "/grid", "/timeline", "/runs", "/code", "/trigger"):
            assert dag_id in text_of(cluster.page(f"/dags/{dag_id}{view}"))
    assert "all_success" in text_of(cluster.page(f"/dags/{probe.dag_id}/panel?task=only"))
    assert cluster.page(f"/dags/{probe.dag_id}/runs/unknown").status_code == 404


def test_a_run_shows_the_code_that_it_ran_and_the_grid_keeps_a_task_that_has_gone(cluster, probe):
    write(probe.bundle / "settings.json", '{"password": "hunter2"}')
    (old := probe.start(cluster, ONE_TASK)).wait()
    (new := probe.start(cluster, ONE_TASK.replace("only", "renamed"))).wait()
    assert 'step("only")' in text_of(cluster.page(f"{old.route}/code"))
    changes = text_of(cluster.page(f"{new.route}/code?diff=1"))
    assert '\N{MINUS SIGN} step("only")' in changes and '+ step("renamed")' in changes
    assert cluster.page(f"{new.route}/code?file=settings.json").status_code == 404
    assert "renamed only" in text_of(cluster.page(f"/dags/{probe.dag_id}/grid"))


def test_the_grid_shows_a_mark_in_a_run_that_had_ended(cluster, probe):
    (run := probe.start(cluster, ONE_TASK)).wait()
    assert "tiles-success" in cluster.page(f"/dags/{probe.dag_id}/grid").text
    run.command("mark", task="only", state="skipped")
    run.wait()
    assert "tiles-skipped" in cluster.page(f"/dags/{probe.dag_id}/grid").text


def test_the_timeline_marks_the_path_that_held_the_run_up(cluster, probe):
    body = """
        from airflow.providers.standard.operators.empty import EmptyOperator

        with DAG(ID):
            gate = EmptyOperator(task_id="gate")
            step("start") >> [step("quick"), step("slow")] >> gate >> step("end")
    """
    probe.hold("slow")
    (run := probe.start(cluster, body)).wait_for("quick", state="success")
    probe.release()
    run.wait()
    page = cluster.page(f"{run.route}/timeline").text
    critical = re.findall(r'<tr class="critical">.*?data-task="(.*?)"', page, re.DOTALL)
    assert sorted(critical) == ["end", "slow", "start"]


def test_the_timeline_counts_the_time_between_pokes_as_waiting(cluster, probe):
    body = """
        with DAG(ID):
            @task.sensor(mode="reschedule", poke_interval=0.1)
            def poke():
                note("poke")
                return os.path.exists(FOLDER + "/come")
            poke()
    """

    def hours_in_the_timeline():
        """The try is made to have begun two hours ago."""
        mine = "SELECT i.id FROM task_instances i JOIN runs r ON r.id = run_pk WHERE dag_id = %s"
        for table, key in (("attempts", "instance_id"), ("task_instances", "id")):
            earlier = f"UPDATE {table} SET started_at = now() - interval '2 hours'"
            cluster.sql(f"{earlier} WHERE {key} IN ({mine})", probe.dag_id)
        text = text_of(cluster.page(f"{run.route}/timeline"))
        assert "try 2" not in text
        return re.findall(r"(ran|waited) for \d+ h", text)

    run = probe.start(cluster, body)
    probe.wait_for("poke", 2)
    assert hours_in_the_timeline() == ["waited"]
    (probe.folder / "come").touch()
    run.wait()
    assert hours_in_the_timeline() == ["waited"]


def test_a_mapped_task_is_explained_by_the_index_that_failed(cluster, probe):
    body = 'with DAG(ID):\n    task(lambda n: 1 / n, task_id="divide").expand(n=[1, 0, 2])'
    (run := probe.start(cluster, body)).wait()
    assert run.explain("divide").startswith("divide[1] failed: ZeroDivisionError")
    panel = text_of(cluster.page(f"/dags/{probe.dag_id}/panel?run={quote(run.run_id)}&task=divide"))
    assert "1 failed, 2 success" in panel
    route = f"/dags/{probe.dag_id}/panel?run={quote(run.run_id)}&task=divide&index=1"
    megabytes = run.task("divide", map_index=1)["peak_memory_bytes"] / 2**20
    assert f"Peak memory {megabytes:.0f} MB, CPU time " in text_of(cluster.page(route))


def test_an_explanation_shows_commands_as_code_and_markup_as_text(cluster, probe):
    body = 'with DAG(ID):\n    task(lambda: int("`<b>`"), task_id="parse")()'
    (run := probe.start(cluster, body)).wait()
    panel = cluster.page(f"/dags/{probe.dag_id}/panel?run={quote(run.run_id)}&task=parse")
    assert "<code>&lt;b&gt;</code>" in panel.text


def test_a_group_is_explained_by_the_task_that_failed(cluster, probe):
    probe.fail("both.bad")
    body = 'with DAG(ID), TaskGroup("both"):\n    step("good"), step("bad")'
    (run := probe.start(cluster, body)).wait()
    assert run.explain("both").startswith("both.bad failed")


def test_a_mapped_task_that_succeeded_singles_out_no_index(cluster, probe):
    body = 'with DAG(ID):\n    task(lambda n: n, task_id="echo").expand(n=[1, 2])'
    (run := probe.start(cluster, body)).wait()
    panel = f"/dags/{probe.dag_id}/panel?run={quote(run.run_id)}&task=echo"
    assert "succeeded" not in text_of(cluster.page(panel))
    assert "echo[1] succeeded" in text_of(cluster.page(f"{panel}&index=1"))


def test_a_load_error_shows_until_it_is_mended(cluster, probe):
    probe.write(f"missing_{probe.dag_id}")
    cluster.cli("submit", probe.bundle, "--name", probe.dag_id, code=2)
    assert f"name 'missing_{probe.dag_id}' is not defined" in text_of(cluster.page("/dags"))
    probe.submit(cluster, ONE_TASK)
    assert f"missing_{probe.dag_id}" not in cluster.page("/dags").text


def test_the_load_error_of_a_bundle_that_never_loaded_goes_after_a_day(cluster, probe):
    def is_shown_later():
        probe.write(f"missing_{probe.dag_id}")
        refused = cluster.cli("submit", probe.bundle, "--name", probe.dag_id, "--json", code=2)
        older = "UPDATE versions SET submitted_at = now() - interval '25 hours' WHERE id = %s"
        cluster.sql(older, refused.json["id"])
        return f"missing_{probe.dag_id}" in cluster.page("/dags").text

    assert not is_shown_later()
    probe.submit(cluster, ONE_TASK)
    assert is_shown_later()


def test_dags_show_draws_the_graph_and_saves_it_with_labels_as_text(cluster, probe, tmp_path):
    body = """
        from airflow.sdk import Label

        with DAG(ID):
            with TaskGroup("sides"):
                left, right = step("left"), step("right")
            step("start") >> Label('"] <b> & }') >> [left, right] >> step("end")
    """
    probe.submit(cluster, body)

    def show(*options, **more):
        return cluster.cli("dags", "show", probe.dag_id, *options, **more)

    drawn = [line.partition("@")[0].rstrip() for line in show().out.splitlines()[-7:]]
    assert drawn == [
        "●    start",
        "│",
        "├─●  sides.left",
        "│ │",
        "● │  sides.right",
        "│ │",
        "●─╯  end",
    ]

    show("--save", tmp_path / "graph.svg")
    texts = {node.text for node in ElementTree.parse(tmp_path / "graph.svg").iter()}
    assert {"sides", "left", '"] <b> & }'} <= texts
    dot = pygraphviz.AGraph(string=show("--format", "dot").out)
    assert (
        len(dot.edges()) == 4 and dot.get_edge("start", "sides.left").attr["label"] == '"] <b> & }'
    )
    assert '-->|"#34;#93; #60;b#62; #38; #125;"|' in show("--format", "mermaid").out
    assert ".svg" in show("--save", tmp_path / "graph.png", code=2).err
