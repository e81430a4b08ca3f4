"""`check` warns of a call of `airflow` in Bash that would fail on the cluster, and of no other."""

from support.command import write

DAG = """
    from airflow.providers.standard.operators.bash import BashOperator as Bash
    from airflow.sdk import DAG, task

    with DAG("calls"):
        Bash(task_id="served", bash_command="airflow dags trigger other && airflow version")
        Bash(task_id="words", bash_command="echo airflow is gone; ls /opt/airflow dags")
        Bash(task_id="appended", bash_command="airflow version", env={"A": "1"}, append_env=True)

        Bash(task_id="unserved", bash_command="cd /tmp && A=1 airflow tasks clear other")
        Bash(task_id="script", bash_command="clean.sh")
        Bash(task_id="by_path", bash_command="/usr/local/bin/airflow dags trigger other")
        Bash(task_id="own_env", bash_command="airflow dags trigger other", env={"A": "1"})
        Bash.partial(task_id="mapped", bash_command="airflow db clean").expand(cwd=["/"])
        Bash.partial(task_id="expanded").expand(bash_command=["airflow dags pause other"])

        @task.bash
        def decorated(name="other"):
            return f"airflow dags backfill {name}"

        decorated()
"""


def test_each_call_that_cannot_work_is_named(orchestrator, tmp_path):
    write(tmp_path / "clean.sh", "set -e\nif true; then\n  airflow db clean --yes\nfi")
    warnings = orchestrator("check", write(tmp_path / "calls.py", DAG), "--json").json["warnings"]
    said = {each["task_id"]: each for each in warnings if each["code"] == "airflow-command"}
    assert said.keys() == {
        *("unserved", "script", "by_path", "own_env", "mapped", "expanded", "decorated")
    }
    assert (said["unserved"]["file"], said["unserved"]["line"]) == ("calls.py", 9)
    assert "`airflow tasks clear` does not work" in said["unserved"]["message"]
    assert "append_env=True" in said["own_env"]["message"]
