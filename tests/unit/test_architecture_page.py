"""docs/architecture.md names files that exist, and every package."""

import re

from support.command import CHECKOUT

PACKAGE = CHECKOUT / "orchestrator"
PATHS = set(re.findall(r"`([\w.]+/[\w./]*)`", (CHECKOUT / "docs" / "architecture.md").read_text()))


def exists(path):
    is_one_folder = path.endswith("/") and path.count("/") == 1  # perhaps inside its row's folder
    places = [CHECKOUT, PACKAGE]
    places += [CHECKOUT / "workers", *PACKAGE.iterdir()] if is_one_folder else []
    return any((place / path).exists() for place in places)


def test_every_path_that_it_names_exists():
    assert len(PATHS) > 50
    assert sorted(path for path in PATHS if not exists(path)) == []


def test_it_names_every_package():
    packages = {f"{file.parent.name}/" for file in PACKAGE.glob("*/__init__.py")}
    assert packages - PATHS == set()
