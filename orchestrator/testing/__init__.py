"""Users' own tests. As a pytest plugin, it is off unless asked for: `-p orchestrator.testing`."""

from importlib import import_module
from typing import Any


def pytest_addoption(pluginmanager: Any) -> None:
    """Add the plugin's hooks. They need pytest, which `dag.test()` does without."""
    pluginmanager.register(import_module("orchestrator.testing.plugin"))
