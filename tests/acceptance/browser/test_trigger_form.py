"""The form that starts a run: any param, Conf beside the fields, and a date that has a run."""

import json

import pytest
from playwright.sync_api import expect
from support.browser import log_in, press, type_over
from support.command import write

# Each is also a property of a form, of an object, or of the request.
AWKWARD = (
    *("dataset", "reset", "action", "elements", "getAttribute", "querySelector", "closest"),
    *("querySelectorAll", "addEventListener", "submit", "id", "__proto__", "conf", "run_id"),
)
CODE = f"""
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.sdk import DAG, Param

    with DAG("tf_names", params=dict.fromkeys({AWKWARD!r}, "a")):
        EmptyOperator(task_id="only")

    with DAG("tf_dates"):
        EmptyOperator(task_id="only")

    params = dict(
        target=Param(1, enum=[1, 2], values_display={{1: "Staging", 2: "Production"}}),
        regions=Param(["eu"], type="array", examples=["eu", "us"], values_display={{"us": "USA"}}),
        tables=Param(["a"], type="array"),
        limit=Param(10, type="integer", title="Most rows", description_md="**Per** table"),
        size=Param(1000, type=["integer", "string"], section="Tuning"),
        after=Param("2024-01-01T00:00:00Z", type="string", format="date-time", section="Tuning"),
        ticket=None,
        unused=None,
        blank=Param("", type=["null", "string"]),
        free=5,
        ratio=1.0,
        fixed=Param("x", const="x"),
    )
    with DAG("tf_kinds", params=params):
        EmptyOperator(task_id="only")
"""


@pytest.fixture(scope="module", autouse=True)
def submitted(cluster, tmp_path_factory):
    cluster.submit(write(tmp_path_factory.mktemp("forms") / "forms.py", CODE))


@pytest.fixture
def in_berlin(browser, cluster):
    with browser.new_context(base_url=cluster.url, timezone_id="Europe/Berlin") as context:
        page = log_in(context.new_page(), cluster)
        expect(page.locator("#zone")).to_contain_text("Berlin")
        yield page


def trigger(page, cluster, dag_id):
    """Send the form, and return the run that it leads to, once that has ended."""
    press(page, "Trigger")
    run_id = page.locator("#heading:has(#run)").get_attribute("data-run")
    return cluster.run(dag_id, run_id).wait()


def test_a_param_may_have_any_name(page, cluster):
    page.goto("/dags/tf_names/trigger")
    for name in AWKWARD:
        page.get_by_label(name, exact=True).fill(f"my {name}")
    assert trigger(page, cluster, "tf_names")["conf"] == {name: f"my {name}" for name in AWKWARD}


def test_each_kind_of_param_has_its_field_and_a_run_can_be_repeated(in_berlin, cluster):
    page = in_berlin
    page.goto("/dags/tf_kinds/trigger")
    expect(page.locator(".param .markdown strong")).to_have_text("Per")
    expect(page.get_by_label("fixed")).to_be_hidden()
    expect(page.locator(".beyond:visible")).to_have_count(0)
    expect(page.get_by_label("after")).to_have_value("2024-01-01T01:00")
    page.get_by_label("target").select_option(label="Production")
    page.get_by_label("USA").check()
    page.get_by_label("tables").fill("orders\n\nstock\n")
    page.get_by_label("size").fill("all")
    page.get_by_label("after").fill("2024-07-01T06:30")
    page.get_by_label("ticket").fill("007 of ops")
    run = trigger(page, cluster, "tf_kinds")
    assert json.dumps(run["conf"]) == json.dumps(
        {"target": 2, "regions": ["eu", "us"], "tables": ["orders", "stock"], "limit": 10}
        | {"ticket": "007 of ops", "unused": None, "blank": "", "free": 5, "ratio": 1.0}
        | {"fixed": "x", "size": "all", "after": "2024-07-01T06:30:00+02:00"}
    )

    page.goto("/dags/tf_kinds/trigger")
    page.get_by_label("Fill in as an earlier run").select_option(run["run_id"])
    expect(page.get_by_label("ticket")).to_have_value("007 of ops")
    assert trigger(page, cluster, "tf_kinds")["conf"] == run["conf"]


def test_conf_and_the_fields_show_the_same_values(page, cluster):
    page.goto("/dags/tf_kinds/trigger?limit=7")
    conf = page.get_by_label("Conf", exact=True)
    assert json.loads(conf.input_value())["limit"] == 7
    page.get_by_label("ticket").fill("kept")
    conf.fill('{"limit": 3, "free": "five", "extra": true')
    press(page, "Trigger")
    assert "not valid JSON" in conf.evaluate("field => field.validationMessage")

    conf.fill('{"limit": 3, "free": "five", "extra": true}')
    expect(page.get_by_label("Most rows")).to_have_value("3")
    expect(page.locator(".beyond:visible")).to_contain_text('Its value is "five"')
    type_over(page.get_by_label("Most rows"), "4")
    shown = json.loads(conf.input_value())
    assert shown.items() >= {"limit": 4, "free": "five", "extra": True, "ticket": "kept"}.items()
    assert trigger(page, cluster, "tf_kinds")["conf"] == shown


def test_a_date_that_has_a_run_gets_another_only_when_that_is_confirmed(in_berlin, cluster):
    page = in_berlin
    cluster.trigger("tf_dates", logical_date="2024-03-05T05:00:00Z", run_id="first").wait()
    page.goto("/dags/tf_dates/trigger")
    page.get_by_label("Logical date", exact=True).fill("2024-03-05 06:00")
    page.get_by_text("Data interval").click()
    page.get_by_label("Interval start").fill("2024-03-01")
    page.get_by_label("Interval end").fill("2024-03-05T00:00Z")
    page.get_by_label("Why you start it").fill("late rows")
    press(page, "Trigger")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("2024-03-05 06:00:00 already has a run")
    expect(dialog.get_by_role("link")).to_have_text("first")
    press(dialog, "Back")
    assert len(cluster.runs("tf_dates")) == 1

    press(page, "Trigger")
    press(dialog, "Start another run")
    expect(page.locator("#run-note")).to_contain_text("late rows")
    (second,) = (run for run in cluster.runs("tf_dates") if run["run_id"] != "first")
    assert second["logical_date"] == "2024-03-05T05:00:00.000000+00:00"
    assert second["data_interval"][0] == "2024-02-29T23:00:00.000000+00:00"
    cluster.run("tf_dates", second["run_id"]).wait()
