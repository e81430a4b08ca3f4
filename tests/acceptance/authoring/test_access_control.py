ASSET = """
    from airflow.sdk import asset
    from airflow.security import permissions
    @asset(schedule=None, access_control={"sales": {permissions.RESOURCE_DAG_RUN: {"can_fly"}}})
    def report():
        pass
"""
LATER = """
    from airflow.sdk import DAG

    dag = DAG("later")
    dag.access_control = {"sales": {"can_reed"}}
"""


def test_an_unknown_permission_is_refused_with_file_and_line(new_folder):
    folder = new_folder({"dags/asset.py": ASSET, "dags/later.py": LATER})
    errors = sorted(folder.check(code=2)["errors"], key=lambda error: error["file"])
    assert [(e["file"], e["line"]) for e in errors] == [("dags/asset.py", 3), ("dags/later.py", 3)]
    assert "'can_fly' on 'DAG Runs'" in errors[0]["message"]
    assert "Did you mean 'can_read'?" in errors[1]["message"]
