"""Our settings are declared once, and the docs and a task's environment follow from that."""

import re

import pytest
from support.command import CHECKOUT

from orchestrator.config import settings
from orchestrator.core.errors import BadInput
from workers.sandbox.sandbox import scrubbed_environment

DECLARATION = CHECKOUT / "orchestrator" / "config" / "settings.py"


def files_naming_a_setting():
    files = (f for top in ("orchestrator", "workers") for f in (CHECKOUT / top).rglob("*"))
    sources = (f for f in files if f.is_file() and f.suffix != ".pyc" and f != DECLARATION)
    found = {f: set(re.findall(rb"ORCHESTRATOR_\w*", f.read_bytes())) for f in sources}
    return {f.name: {name.decode() for name in names} for f, names in found.items() if names}


def test_the_docs_list_each_setting_as_it_is_declared():
    page = (CHECKOUT / "docs" / "settings.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| `?(.*?)`? \| (yes|no) \| (.+) \|$", page, re.MULTILINE)
    assert rows == [(s.name, s.default, "yes" if s.secret else "no", s.help) for s in settings.ALL]


def test_only_the_files_that_cannot_import_the_declaration_spell_out_a_name():
    assert files_naming_a_setting() == {
        "orchestrator_task.pth": {settings.TASK.name},
        "airflow": {settings.TASK_PYTHON.name},
    }


def test_a_task_lacks_each_secret_setting_under_any_name_and_has_the_others(monkeypatch):
    for setting in settings.ALL:
        monkeypatch.setenv(setting.name, f"value of {setting}")
    monkeypatch.setenv("COPY", f"value of {settings.SECRET_KEY}")
    environment = scrubbed_environment()
    assert "COPY" not in environment
    assert {setting.name for setting in settings.ALL} - environment.keys() == {
        "ORCHESTRATOR_DATABASE_URL",
        "ORCHESTRATOR_BROKER_URL",
        "ORCHESTRATOR_SECRET_KEY",
        "ORCHESTRATOR_TOKEN",
        "ORCHESTRATOR_FLOWER_AUTH",
        "ORCHESTRATOR_OIDC_CLIENT_SECRET",
        "ORCHESTRATOR_TASK",
        "ORCHESTRATOR_TERMINAL",
        "FLOWER_BASIC_AUTH",
    }


def test_a_blank_value_of_a_required_setting_is_refused_with_an_example(monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_BROKER_URL", " ")
    with pytest.raises(BadInput, match="Set ORCHESTRATOR_BROKER_URL, such as redis://"):
        settings.BROKER_URL.require()
