"""The hooks of the pytest plugin."""

import json
import os
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from orchestrator.config import settings
from orchestrator.config.dags_folder import dags_folder
from orchestrator.core.errors import BadInput
from orchestrator.testing.bundle_packages import INSTALL_HELP, NO_INSTALL_HELP, BundlePackages

_PACKAGES = pytest.StashKey[BundlePackages]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("orchestrator")
    group.addoption("--dags-folder", help="The folder of DAG files. By default: dags.")
    group.addoption("--airflow", type=int, choices=(2, 3), help="The version that DAGs follow.")
    choice = {"dest": "install_requirements", "default": None}
    group.addoption("--install", action="store_true", help=INSTALL_HELP, **choice)
    group.addoption("--no-install", action="store_false", help=NO_INSTALL_HELP, **choice)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Before any `conftest.py`, which may import `airflow` and the bundle's requirements."""
    options = early_config.known_args_namespace
    root = _find_root(options.dags_folder, early_config.rootpath)
    if packages := _handed_down(root) or _install(root, early_config):
        packages.make_importable()
        early_config.stash[_PACKAGES] = packages
    from orchestrator.testing.bootstrap import set_up

    set_up(root, options.airflow)


def _find_root(given: str | None, project: Path) -> Path:
    if given:
        return Path(os.path.abspath(given))  # noqa: PTH100
    usual = (Path(dags_folder()), project / "dags")
    return next((folder for folder in usual if folder.is_dir()), project)


def _install(root: Path, config: pytest.Config) -> BundlePackages | None:
    options = config.known_args_namespace
    if options.help or options.version:
        return None
    capture = config.pluginmanager.getplugin("capturemanager")
    with capture.global_and_fixture_disabled() if capture else nullcontext():
        try:
            packages = BundlePackages.install(root.absolute(), options.install_requirements)
        except BadInput as error:
            raise pytest.UsageError(str(error)) from None
        # Now, as a conftest.py may stop pytest. Not with `warnings`, which may be set to fail.
        if packages and packages.error:
            print(f"Warning: {packages.warning()}", file=sys.stderr)
    if packages:
        outcome = [str(root), str(packages.file), packages.python]
        os.environ[settings.TEST_PACKAGES.name] = json.dumps(outcome)
    return packages


def _handed_down(root: Path) -> BundlePackages | None:
    """In a worker of pytest-xdist, what its controller has found. None of them tries again."""
    if "PYTEST_XDIST_WORKER" not in os.environ or not settings.TEST_PACKAGES.is_set():
        return None
    its_root, file, python = json.loads(settings.TEST_PACKAGES.get())
    return BundlePackages(Path(file), python) if its_root == str(root) else None


def pytest_sessionstart(session: pytest.Session) -> None:
    # pytest-xdist starts its workers with `sys.executable`, and they need this same pytest.
    starts_workers = session.config.pluginmanager.has_plugin("dsession")
    if _PACKAGES in session.config.stash and not starts_workers:
        session.config.stash[_PACKAGES].pass_to_subprocesses()


def pytest_report_header(config: pytest.Config) -> list[str]:
    packages = config.stash.get(_PACKAGES, None)
    return [f"requirements: {packages.source()}"] if packages else []


def pytest_terminal_summary(
    terminalreporter: "pytest.TerminalReporter", exitstatus: int, config: pytest.Config
) -> None:
    """After a failure, say what differs from `check`, as that may be the cause."""
    packages = config.stash.get(_PACKAGES, None)
    if exitstatus and packages and (warning := packages.warning()):
        terminalreporter.section("requirements", yellow=True)
        terminalreporter.line(warning)
