"""Applying `.airflowignore` to a plugins folder."""

from pathlib import Path

from orchestrator.authoring import current
from orchestrator.core.spec.dag import DialectChoice
from orchestrator.runtime.loading.airflowignore import IgnoreFiles


def without_ignored(top: Path, files: list[Path]) -> list[Path]:
    """Leave out the files of a plugins folder that an `.airflowignore` hides."""
    ignored = IgnoreFiles(top, DialectChoice(current.dialect(), "", guessed=True))

    def is_hidden(file: Path) -> bool:
        folders = (folder for folder in file.parents if top in folder.parents)
        return ignored.hides(file) or any(ignored.hides(each, True) for each in folders)

    return [file for file in files if not is_hidden(file)]
