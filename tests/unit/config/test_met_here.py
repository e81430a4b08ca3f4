"""Whether what is installed meets a requirements file, so that tests need no other environment."""

import json

import pytest
from support.command import write

from orchestrator.bundle.met_here import are_met_here
from orchestrator.bundle.requirements import Requirements

MILL = """
    Name: mill
    Version: 2.0
    Requires-Dist: apache-airflow>=2
    Requires-Dist: mill
    Requires-Dist: millstone; extra == "stone"
"""


@pytest.mark.parametrize(
    ("text", "is_met"),
    [
        ("--no-index\napache-airflow==2.11.2\nMill>=2 --hash=sha256:00", True),
        ("millstone; python_version < '3'", True),
        ("-e ./lib", True),
        ("mill\n-c loose.txt", True),
        ("mill\n-c tight.txt", False),
        ("mill<2", False),
        ("mill[stone]", False),
        ("millstone", False),
        ("apache-airflow[ydb]", False),
        ("mill @ file:///mill.whl", False),
        ("./lib", False),
        ("-e ./other", False),
        ("-r missing.txt", False),
    ],
)
def test_requirements_are_met_only_if_that_is_certain(tmp_path, monkeypatch, text, is_met):
    origin = {"url": (tmp_path / "lib").as_uri(), "dir_info": {"editable": True}}
    write(tmp_path / "mill-2.0.dist-info" / "METADATA", MILL)
    write(tmp_path / "mill-2.0.dist-info" / "direct_url.json", json.dumps(origin))
    write(tmp_path / "loose.txt", "mill<3\nmillstone==1")
    write(tmp_path / "tight.txt", "mill<2")
    monkeypatch.syspath_prepend(tmp_path)
    assert are_met_here(Requirements.read(write(tmp_path / "requirements.txt", text))) is is_met
