import textwrap

import pytest
from support.command import CHECKOUT, write

HEADER = """\
from datetime import datetime, timedelta
import pendulum
from airflow import DAG
from airflow.decorators import dag, task
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import BranchPythonOperator, PythonOperator
from airflow.utils.task_group import TaskGroup
def step(name, rule="all_success"):
    return BashOperator(task_id=name, bash_command="true", trigger_rule=rule)
"""
# A comment names the warning that is expected on its line. No other may be given.
FILES = {
    "skipped_join": """
        @task.branch
        def choose(rows):
            return "full" if rows > 10 else "part"
        with DAG(ID):
            join = EmptyOperator(task_id="join")  # skipped-join
            choose(3) >> [step("full"), step("part")] >> join >> step("report")
    """,
    "one_arm": """
        with DAG(ID):
            left, right = step("left"), step("right")
            task.branch(lambda: "left", task_id="choose")() >> [left, right]
            [left, step("shared")] >> step("only_left")
            [left, right] >> step("join", "none_failed_min_one_success")
    """,
    "both_arms_at_once": """
        def named(**context):
            return ["a", "b"] if context["params"] else "a"
        @task.branch
        def gathered(params=None):
            chosen = []
            for name in params:
                chosen.append(name)
            return chosen
        with DAG(ID):
            first = BranchPythonOperator(task_id="first", python_callable=named)
            first >> [step("a"), step("b")] >> step("ab")
            gathered() >> [step("c"), step("d")] >> step("cd")
    """,
    "lists_kept_elsewhere": """
        from airflow.operators.branch import BaseBranchOperator
        from airflow.operators.weekday import BranchDayOfWeekOperator
        BOTH = ["a", "b"]
        ROUTES = {"full": ["c", "d"], "part": "c"}
        class Chooser(BaseBranchOperator):
            def choose_branch(self, context):
                return ["e", "f"]
        with DAG(ID):
            task.branch(lambda: BOTH, task_id="named")() >> [step("a"), step("b")] >> step("ab")
            looked_up = task.branch(lambda mode: ROUTES[mode], task_id="looked_up")("full")
            looked_up >> [step("c"), step("d")] >> step("cd")
            Chooser(task_id="subclass") >> [step("e"), step("f")] >> step("ef")
            BranchDayOfWeekOperator(
                task_id="weekday",
                week_day="Monday",
                follow_task_ids_if_true=["g", "h"],
                follow_task_ids_if_false="g",
            ) >> [step("g"), step("h")] >> step("gh")
    """,
    "imported_branch": """
        from routes import both
        with DAG(ID):
            choose = BranchPythonOperator(task_id="choose", python_callable=both)
            choose >> [step("a"), step("b")] >> step("ab")
    """,
    "imported_single_choice": """
        import routes
        with DAG(ID):
            choose = BranchPythonOperator(task_id="choose", python_callable=routes.one)
            choose >> [step("a"), step("b")] >> step("ab")  # skipped-join
    """,
    "made_by_a_helper": """
        with DAG(ID):
            join = step("join")  # skipped-join
            task.branch(lambda: "a", task_id="choose")() >> [step("a"), step("b")] >> join
    """,
    "local_time_zone": """
        ZONE = datetime.now().astimezone().tzinfo
        with DAG(ID, start_date=datetime(2024, 1, 1, tzinfo=ZONE), schedule=None):
            step("only")
    """,
    "notify_at_the_end": """
        with DAG(ID):
            notify = EmptyOperator(task_id="notify", trigger_rule="all_done")  # masked-failure
            step("extract") >> step("load") >> notify >> EmptyOperator(task_id="end")
    """,
    "failures_are_heard": """
        @task(trigger_rule="one_failed")
        def watcher():
            raise RuntimeError("a task failed")
        with DAG(ID):
            step("a") >> [step("notify", "all_done"), step("end")]
            step("b") >> step("clean_up").as_teardown()
            step("c") >> watcher()
            alarm = BashOperator(task_id="alarm", trigger_rule="one_failed", bash_command="exit 1")
            step("d") >> alarm
    """,
    "stray_choices": """
        @task.branch(task_id="choose")
        def route(n):
            if n == 1:
                return "far"  # branch-target
            if n == 2:
                return "inner"  # branch-target
            return "group" if n else ["near", "far"]
        with DAG(ID):
            with TaskGroup("group") as group:
                step("inner")
            chosen = route(1)
            chosen >> step("near") >> step("far")
            chosen >> group
    """,
    "one_function_for_two_branches": """
        def route(probe):
            return "a" if probe == 1 else "b"
        with DAG(ID):
            for probe, name in enumerate("ab"):
                BranchPythonOperator(
                    task_id=f"to_{name}", python_callable=route, op_args=[probe]
                ) >> step(name)
    """,
    "moving_default": """
        YESTERDAY = datetime.now() - timedelta(days=1)  # moving-start-date
        defaults = {"start_date": YESTERDAY}
        with DAG(ID, default_args=defaults, schedule="@daily", catchup=False):
            step("only")
    """,
    "moving_decorated": """
        @dag(ID, start_date=pendulum.today().add(days=-1))  # moving-start-date
        def pipeline():
            step("only")
        pipeline()
    """,
    "clock_elsewhere": """
        with DAG(ID, start_date=datetime(2024, 1, 1), schedule="@daily", catchup=False):
            arguments = {"start_date": datetime.now()}
            PythonOperator(task_id="a", python_callable=print, op_kwargs=arguments)
    """,
    "clock_in_another_scope": """
        def window():
            start_date = datetime.now()
            return start_date
        def build(start_date):
            with DAG(ID, start_date=start_date, schedule=None):
                PythonOperator(task_id="a", python_callable=window)
        build(datetime(2024, 1, 1))
    """,
    "long_catch_up": """
        with DAG(ID, start_date=datetime(2020, 1, 1), schedule="@daily"):  # large-catchup
            step("only")
    """,
    "short_catch_up": """
        dates = {"start_date": datetime(2020, 1, 1), "end_date": datetime(2020, 2, 1)}
        with DAG(ID, schedule="@daily", **dates):
            step("only")
    """,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("warned")
    for name, body in FILES.items():
        write(made / f"{name}.py", f"{HEADER}ID = {name!r}\n{textwrap.dedent(body)}")
    write(made / "routes.py", "def both(): return ['a', 'b']\ndef one(): return 'a'\n")
    return made


def test_each_fault_is_warned_of_on_its_line_and_a_correct_dag_is_not(orchestrator, folder):
    expected = {
        (file.stem, number, line.rpartition("# ")[2])
        for file in folder.glob("*.py")
        for number, line in enumerate(file.read_text().splitlines(), 1)
        if "  # " in line
    }
    warnings = orchestrator("check", folder, "--json", "--airflow", 2).json["warnings"]
    assert {(w["dag_id"], w["line"], w["code"]) for w in warnings} == expected
    told = " ".join(warning["message"] for warning in warnings)
    for fix in ("none_failed_min_one_success", "directly below load", "mean 'group.inner'?"):
        assert fix in told


def test_run_warns_first_and_flags_the_green_run_afterwards(orchestrator, folder):
    done = orchestrator("run", folder / "skipped_join.py")
    assert "warning [skipped-join]" in done.err.splitlines()[0]
    assert "The run is green, but the join join was skipped." in done.text


def test_a_run_is_not_flagged_for_a_join_that_another_choice_reaches(orchestrator, folder):
    run = orchestrator.run(folder / "both_arms_at_once.py")
    assert (run["tasks"]["ab"]["state"], run["reason"]) == ("skipped", None)


def test_the_examples_give_no_warning(orchestrator):
    assert orchestrator("check", CHECKOUT / "dags", "--strict", "--json").json["warnings"] == []
