"""After `run`, the user's files are as if the task had worked on them and not on a copy."""

import os
import shutil

import pytest
from support.command import write

DAG = """
import os, shutil
from pathlib import Path
from airflow.sdk import DAG, task

with DAG("changes"):
    @task
    def change():
        os.chdir(Path(__file__).parent)
        {}
    change()
"""
CHANGES = [
    "os.rename('a.csv', 'a.prev'); Path('a.csv').write_text('today')",
    "os.replace('b.csv', 'a.csv')",
    "os.unlink('latest.csv'); os.symlink('b.csv', 'latest.csv'); os.symlink('real', 'other')",
    "Path('draft').write_text('new'); os.replace('draft', 'latest.csv')",
    "Path('latest.csv').write_text('through'); Path('shared/more').write_text('the link')",
    "os.link('a.csv', 'a.bak'); Path('draft').write_text('new'); os.replace('draft', 'a.csv')",
    "os.unlink('shared'); os.chmod('a.csv', 0o600)",
    "os.unlink('shared'); shutil.rmtree('real'); Path('real').write_text('one file')",
    "os.rename('b.csv', 'part'); os.mkdir('b.csv'); os.rename('part', 'b.csv/part')",
]


def fill(folder, change):
    write(folder / "changes.py", DAG.format(change))
    for name in ("a.csv", "b.csv", "real/kept"):
        os.utime(write(folder / name, name), (0, 0))
    (folder / "latest.csv").symlink_to("a.csv")
    (folder / "shared").symlink_to("real")
    return folder


def contents(folder):
    return {
        path.relative_to(folder): path.readlink()
        if path.is_symlink()
        else path.is_file() and (path.read_text(), path.stat().st_mode)
        for path in folder.rglob("*")
    }


@pytest.mark.parametrize("change", CHANGES)
def test_the_files_end_as_the_change_leaves_them(orchestrator, tmp_path, monkeypatch, change):
    orchestrator("run", ours := fill(tmp_path / "ours", change))
    monkeypatch.chdir(plain := fill(tmp_path / "plain", change))
    exec(change, {"os": os, "shutil": shutil, "Path": type(tmp_path)})
    assert contents(ours) == contents(plain)


def test_what_the_user_saves_or_deletes_meanwhile_stands(orchestrator, tmp_path):
    theirs = tmp_path / "flow"
    as_the_user = f"os.chdir({str(theirs)!r}); Path('b.csv').write_text('x'); os.unlink('b.csv')"
    change = f"Path('a.csv').write_text('run'); {as_the_user}; Path('a.csv').write_text('user')"
    orchestrator("run", fill(theirs, change))
    (beside,) = theirs.glob("a.csv.from-run-*")
    assert ((theirs / "a.csv").read_text(), beside.read_text()) == ("user", "run")
    assert not (theirs / "b.csv").exists()
