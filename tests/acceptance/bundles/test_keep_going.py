import pytest
from support.command import wait_for
from support.team_folder import TeamFolder

SAYS = """
    from wording import WORD
    with DAG("ID_{0}"):
        task(lambda: "{1} " + WORD, task_id="say")()
"""
BROKEN = "import a_module_that_is_missing\n"
BY_VARIABLE = """
    from wording import WORD
    with DAG("ID_tables"):
        for table in Variable.get("ID_tables").split():
            task(lambda: WORD, task_id=table)()
"""


@pytest.fixture
def folder(cluster, tmp_path):
    made = TeamFolder(cluster, tmp_path)
    made.file("wording.py", "WORD = 'old'")
    return made.dags(fixed=SAYS.format("fixed", 1), other=SAYS.format("other", 1))


def break_other(folder):
    folder.file("wording.py", "WORD = 'new'")
    folder.dags(fixed=SAYS.format("fixed", 2), other=BROKEN)


def errors(folder):
    listed = folder.cluster.api("GET", "/load-errors", limit=1000)
    return [error["file"] for error in listed if error["bundle"] == folder.name]


def kinds(folder, seen):
    return {dag_id: change["change"] for dag_id, change in folder.changes(seen).items()}


def test_a_hotfix_goes_past_a_broken_file_whose_dag_keeps_all_its_old_code(cluster, folder):
    folder.submit()
    break_other(folder)
    assert "add --keep-going" in folder.cli(code=2).err
    done = folder.cli("--keep-going")
    assert "other.py:5: error" in done.err
    assert "is now at version 3, without 1 broken file: other.py" in done.out
    assert f"{folder.name}_other  kept as it was" in done.out

    assert folder.again("reload", "ID_other")["state"] == "unchanged"
    assert folder.results("ID_fixed") == {"say": "2 new"}
    assert folder.results("ID_other") == {"say": "1 old"}
    assert errors(folder) == ["other.py"]
    assert "so it runs its old code (version 1)" in folder.dag("ID_other")["problem"]
    assert folder.dag("ID_fixed")["problem"] is None
    assert f"{folder.name} is in use without 1 broken file" in cluster.page("/dags").text
    code = cluster.page(f"/dags/{folder.name}_other/code").text
    assert "wording" in code
    assert "a_module_that_is_missing" not in code

    assert folder.submit(keep_going=True)["state"] == "unchanged"
    assert folder.submit()["state"] == "rejected"
    folder.dags(other=SAYS.format("other", 3))
    assert kinds(folder, folder.submit()) == {"ID_fixed": "same", "ID_other": "changed"}
    assert (errors(folder), folder.dag("ID_other")["problem"]) == ([], None)

    back = folder.again("rollback", "ID_other")
    assert (back["state"], kinds(folder, back)["ID_other"]) == ("accepted", "kept")
    assert folder.results("ID_other") == {"say": "1 old"}
    assert folder.again("rollback", "ID_other")["errors"] == errors(folder) == []
    assert folder.results("ID_fixed") == {"say": "1 old"}


def test_a_preview_knows_that_a_file_which_loads_again_ends_the_keeping(folder, tmp_path):
    (needed := tmp_path / "needed").touch()
    folder.dags(other=f'open({str(needed)!r}).close()\ndag = DAG("ID_other")').submit()
    needed.unlink()
    assert folder.submit(keep_going=True)["state"] == "accepted"
    needed.touch()
    assert folder.preview()["state"] == folder.submit()["state"] == "accepted"


def test_a_kept_dag_follows_its_variable_on_its_old_code(cluster, folder):
    folder.variables(ID_tables="orders")
    folder.dags(other=BY_VARIABLE).submit()
    break_other(folder)
    folder.submit(keep_going=True)
    folder.variables(ID_tables="orders refunds")
    wait_for(lambda: "refunds" in folder.dag("ID_tables")["tasks"], "the new task")
    assert folder.results("ID_tables") == {"orders": "old", "refunds": "old"}
    assert errors(folder) == ["other.py"]

    folder.dags(fixed=SAYS.format("fixed", 3)).submit(keep_going=True)
    folder.again("rollback", "ID_fixed")
    assert folder.results("ID_fixed") == {"say": "2 new"}
    assert folder.results("ID_tables") == {"orders": "old", "refunds": "old"}


def test_kept_and_new_files_that_list_a_folder_go_on_building_dags(cluster, folder, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    (inbox / "north").touch()
    body = f"""
        import os
        from wording import WORD
        for region in os.listdir({str(inbox)!r}):
            with DAG("ID_" + region):
                task(lambda: WORD, task_id="say")()
    """
    folder.dags(other=body).submit()
    break_other(folder)
    folder.dags(newer=body.replace('"ID_"', '"ID_new_"')).submit(keep_going=True)
    (inbox / "south").touch()
    cluster.sql("UPDATE bundles SET refresh_at = now() WHERE name = %s", folder.name)
    wait_for(lambda: cluster.request("GET", f"/dags/{folder.name}_south").ok, "the new DAG")
    assert folder.results("ID_south") == {"say": "old"}
    wait_for(lambda: cluster.request("GET", f"/dags/{folder.name}_new_south").ok, "its sibling")
    assert errors(folder) == ["other.py"]
    again = kinds(folder, folder.again("reload", "ID_fixed"))
    assert [dag_id for dag_id, kind in again.items() if kind != "same"] == ["ID_north", "ID_south"]
    assert again["ID_south"] == "kept"


def test_a_dag_is_removed_with_its_file_but_not_by_moving_to_a_broken_one(cluster, folder):
    rival = TeamFolder(cluster, folder.path.parents[1], "rival", folder.name)
    rival.dags(theirs='dag = DAG("ID_theirs")').submit()
    folder.dags(gone='dag = DAG("ID_gone")', first='dag = DAG("ID_twice")').submit()
    (folder.path / "gone.py").unlink()
    (folder.path / "other.py").unlink()
    folder.dags(
        renamed=f'{BROKEN}dag = DAG("ID_other")',
        second='dag = DAG("ID_twice")',
        clash='one, two = DAG("ID_theirs"), DAG("ID_beside")',
    )
    seen = folder.submit(keep_going=True)
    assert seen["broken_files"] == ["clash.py", "first.py", "renamed.py", "second.py"]
    assert kinds(folder, seen) == {
        "ID_fixed": "same",
        "ID_gone": "removed",
        "ID_other": "kept",
        "ID_twice": "kept",
    }
    assert folder.dag("ID_theirs")["team"] == "rival"


@pytest.mark.parametrize(
    ("file", "text"), [("wording.py", "WORD = "), ("requirements.txt", "not a requirement !")]
)
def test_it_is_refused_if_nothing_can_load(folder, file, text):
    folder.file(file, text)
    done = folder.cli("--keep-going", code=2)
    assert file in done.err
    assert "nothing has changed" in done.err
    assert "--keep-going" not in done.err
