"""XComs that are large enough to be sent alone, read in turn and shown in pieces."""

BODY = """
    with DAG(ID):
        @task
        def make(number):
            from airflow.sdk import Variable
            return [number, 'é"' * 1_000_000, Variable.get(ID + "_password") if number else ()]

        @task
        def read(ti=None):
            pulled = ti.xcom_pull("make")
            return [[number, text == 'é"' * 1_000_000, len(rest)] for number, text, rest in pulled]

        make.expand(number=[0, 1]) >> read()
"""


def test_large_xcoms_arrive_whole_and_are_shown_without_their_secrets(cluster, probe):
    cluster.cli("variables", "set", f"{probe.dag_id}_password", "a-long-secret")
    tasks = probe.start(cluster, BODY).wait()["tasks"]
    assert tasks["read"]["return_value"] == [[0, True, 0], [1, True, 13]]
    shown = [tasks[f"make[{number}]"]["return_value"] for number in (0, 1)]
    assert shown == [[0, 'é"' * 1_000_000, []], [1, 'é"' * 1_000_000, "***"]]
