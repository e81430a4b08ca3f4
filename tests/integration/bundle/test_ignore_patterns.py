"""`submit` leaves out what git ignores, and `.airflowignore` hides what it does in Airflow."""

import os
import random
import subprocess

import pytest
from support.command import write

from orchestrator.bundle.selection import select
from orchestrator.core.spec.dag import Dialect
from orchestrator.protocol.jobs import Discover
from orchestrator.runtime.loading.discovery import discover

FOLDERS = ("a", "b", "ab", "a.py", "x y")
FILES = ("keep.py", "c", "c.csv", "b1", "#c", "!c", "c ", "[c]", "C-")
PARTS = (
    *(*FOLDERS, *FILES, "*", "*", "*", "**", "**", "***", "*.py", "*.csv", "a*", "*b", "?", "??"),
    *("[ab]", "[!a]", "[^c]*", "[a-c]*", "[c-a]", "[]c]", "b[[:digit:]]", "[[:upper:]][-x]", "[c"),
    *("\\#c", "\\!c", "c\\ ", "\\[c\\]", "c\\", "*b**"),
)
# Neither the developer's own settings nor the checkout that holds the tests has a say.
ALONE = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


def grow(folder, rng, depth=0):
    for name in rng.sample(FILES, 4):
        write(folder / name, "")
    if depth == 0 or rng.random() < 0.4:
        lines = (
            rng.choice(("", "", "!"))
            + rng.choice(("", "", "", "/"))
            + "/".join(rng.choices(PARTS, k=rng.choice((1, 1, 1, 2, 3))))
            + rng.choice(("", "", "", "/", " "))
            for _ in range(rng.randint(1, 6))
        )
        opening = rng.choice(("", "", "*\n!*/\n", "/*\n!/a\n"))
        (folder / ".gitignore").write_text(opening + rng.choice(("\n", "\r\n")).join(lines) + "\n")
    for name in rng.sample(FOLDERS, 2 if depth < 3 else 0):
        grow(folder / name, rng, depth + 1)


def test_the_files_that_go_are_those_that_git_would_add(tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], env=ALONE, check=True)
    for seed in range(int(os.environ.get("TEST_SEEDS", "150"))):
        grow(root := tmp_path / f"seed{seed}", random.Random(seed))
        listing = ["git", "ls-files", "-z", "--others", "--exclude-standard"]
        added = subprocess.check_output(listing, cwd=root, env=ALONE, text=True).split("\0")[:-1]
        sent = (str(file.relative_to(root)) for file in select(root, root, whole_root=True).files)
        assert set(sent) == set(added), seed


def test_an_allow_list_above_the_root_counts(tmp_path):
    write(tmp_path / ".git" / "HEAD", "")
    write(tmp_path / ".gitignore", "*\n!*/\n!keep.py")
    root = tmp_path / "pipelines"
    kept, _ = (write(root / "team" / name, "") for name in ("keep.py", "secret.txt"))
    assert select(root, root, whole_root=True).files == [kept]


@pytest.mark.parametrize("dialect", Dialect)
@pytest.mark.parametrize(
    ("rules", "found"),
    [
        ("*\n!*/\n!keep.py", {"keep.py", "team/keep.py", "team/old/keep.py"}),
        ("*.py\n!team\n!keep.py", {"keep.py", "team/keep.py", "team/old/keep.py"}),
        ("*\n!keep.py", {"keep.py"}),
        ("old/\n!keep.py\ndraft*", {"keep.py", "team/keep.py"}),
    ],
)
def test_an_allow_list_in_airflowignore(tmp_path, monkeypatch, dialect, rules, found):
    monkeypatch.setenv("AIRFLOW__CORE__DAG_IGNORE_FILE_SYNTAX", "glob")
    write(tmp_path / ".airflowignore", rules)
    for folder in (".", "team", "team/old"):
        for name in ("keep.py", "draft.py"):
            write(tmp_path / folder / name, "from airflow import DAG")
    assert set(discover(Discover(str(tmp_path), ".", dialect)).files) == found
