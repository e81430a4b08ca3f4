"""`.airflowignore`: regular expressions in Airflow 2, and globs in Airflow 3."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from orchestrator.core.spec import Dialect, DialectChoice

NAME = ".airflowignore"

# Given a path, with a slash at the end of a folder's: ignored, taken back, or no opinion.
Rule = Callable[[str], bool | None]


class IgnoreFiles:
    def __init__(self, root: Path, choice: DialectChoice) -> None:
        self._guessed = choice.guessed
        default = "regexp" if choice.version is Dialect.AIRFLOW_2 else "glob"
        self._globs = os.environ.get("AIRFLOW__CORE__DAG_IGNORE_FILE_SYNTAX", default) == "glob"
        self._root = root
        self._rules: dict[Path, list[Rule]] = {}

    def hides(self, path: Path, is_folder: bool = False) -> bool:
        """Whether a rule names it. Those of deeper folders, and later ones, have the last word."""
        for folder in path.parents:
            if not folder.is_relative_to(self._root):
                break
            for rule in reversed(self._rules_in(folder)):
                base = folder if self._globs else self._regex_base(folder)
                text = path.relative_to(base).as_posix() + (
                    "/" if is_folder and self._globs else ""
                )
                if (verdict := rule(text)) is not None:
                    return verdict
        return False

    def _regex_base(self, folder: Path) -> Path:
        dags = self._root / "dags"
        return dags if folder.is_relative_to(dags) and self._root.name != "dags" else self._root

    def _rules_in(self, folder: Path) -> list[Rule]:
        if folder not in self._rules:
            file = folder / NAME
            self._rules[folder] = self._read(file) if file.is_file() else []
        return self._rules[folder]

    def _read(self, file: Path) -> list[Rule]:
        rules = []
        for line in file.read_text(encoding="utf-8-sig", errors="replace").splitlines():
            if pattern := re.sub(r"\s*#.*", "", line).strip():
                rules.append(_glob(pattern) if self._globs else _regex(pattern, self._guessed))
        return rules


def _regex(pattern: str, may_be_glob: bool) -> Rule:
    try:
        search = re.compile(pattern).search
    except re.error:  # Airflow 2 passes over such a line
        return _glob(pattern) if may_be_glob else lambda path: None
    return lambda path: True if search(path) else None


def _glob(pattern: str) -> Rule:
    from pathspec import GitIgnoreSpec

    try:
        spec = GitIgnoreSpec.from_lines([pattern])
    except ValueError:
        return lambda path: None
    return lambda path: spec.check_file(path).include
