from pathlib import Path


def test_each_function_is_a_dag_that_is_scheduled_by_the_assets_it_names(orchestrator):
    path = Path(__file__).parent / "dag_files" / "asset_functions.py"
    dags = orchestrator("check", path, "--json").json["dags"]
    assert {name: (dag["schedule"], list(dag["tasks"])) for name, dag in dags.items()} == {
        "orders": ("@daily", ["orders"]),
        "summary": ("s3://lake/orders", ["summary"]),
        "split": ("summary", ["split"]),
    }


def test_a_function_gets_itself_the_context_and_its_inlets(run_file):
    tasks, _ = run_file("asset_functions", "--dag", "summary")
    assert tasks["summary"]["return_value"] == ["summary", "2024-03-05", "s3://lake/orders", 2]
