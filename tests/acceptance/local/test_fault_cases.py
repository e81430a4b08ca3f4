"""Small DAGs that once ran wrongly. Each checks its own outcome, and succeeds if it is right."""

import pytest
from support.command import CASES

FILES = sorted((CASES / "faults").glob("*.py"))


def test_there_are_cases():
    assert FILES


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_the_case_succeeds(orchestrator, tmp_path, file):
    orchestrator("run", file, "--dag", file.stem, env={"TMPDIR": tmp_path})
