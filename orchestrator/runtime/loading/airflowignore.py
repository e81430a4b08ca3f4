"""`.airflowignore`: regular expressions in Airflow 2, and globs in Airflow 3."""

import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from orchestrator.core.spec.dag import Dialect, DialectChoice

NAME = ".airflowignore"

# Given a relative path, and whether it is a folder: ignored, taken back, or no opinion.
Rule = Callable[[Path, bool], bool | None]


class IgnoreFiles:
    """The `.airflowignore` files of a folder and of those below it."""

    def __init__(self, root: Path, choice: DialectChoice) -> None:
        self._choice = choice
        default = "regexp" if choice.version is Dialect.AIRFLOW_2 else "glob"
        self._globs = os.environ.get("AIRFLOW__CORE__DAG_IGNORE_FILE_SYNTAX", default) == "glob"
        self._root = root
        self._lines_in = cache(_read_lines)
        self._rule = cache(self._glob if self._globs else self._regex)

    def hides(self, path: Path, is_folder: bool = False) -> bool:
        """Whether a path is ignored. The rules of deeper folders, and later rules, win."""
        folders = [folder for folder in path.parents if folder.is_relative_to(self._root)]
        lines = [(folder, line) for folder in reversed(folders) for line in self._lines_in(folder)]
        if self._choice.version is Dialect.AIRFLOW_2:  # there a line that is repeated counts once
            first: dict[tuple[Path | None, str], tuple[Path, str]] = {}
            for folder, line in lines:
                first.setdefault((folder if _is_tied(line) else None, line), (folder, line))
            lines = list(first.values())
        for folder, line in reversed(lines):
            base = folder if self._globs else self._regex_base(folder)
            if (verdict := self._rule(line)(path.relative_to(base), is_folder)) is not None:
                return verdict
        return False

    def _regex_base(self, folder: Path) -> Path:
        dags = self._root / "dags"
        return dags if folder.is_relative_to(dags) and self._root.name != "dags" else self._root

    def _regex(self, pattern: str) -> Rule:
        try:
            search = re.compile(pattern).search
        except re.error:  # Airflow 2 passes over such a line
            return self._glob(pattern) if self._choice.guessed else _no_opinion
        return lambda path, is_folder: True if search(path.as_posix()) else None

    def _glob(self, pattern: str) -> Rule:
        """Compile a glob. Unless a slash ties it to its folder, it matches only a file's name."""
        from pathspec import GitIgnoreSpec

        try:
            spec = GitIgnoreSpec.from_lines([pattern])
        except ValueError:
            return _no_opinion
        is_tied, only_folders = _is_tied(pattern), pattern[-1] == "/"
        marks_folders = only_folders or self._choice.version is Dialect.AIRFLOW_3

        def rule(path: Path, is_folder: bool) -> bool | None:
            if only_folders and not is_folder and self._choice.version is Dialect.AIRFLOW_3:
                return None
            text = (path.as_posix() if is_tied else path.name) + "/" * (is_folder and marks_folders)
            # Not `check_file`: a bundle with an older dbt brings a pathspec that lacks it.
            return next((each.include for each in spec.patterns if each.match_file(text)), None)

        return rule


def _read_lines(folder: Path) -> list[str]:
    file = folder / NAME
    text = file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
    return [*filter(None, (re.sub(r"\s*#.*", "", line).strip() for line in text.splitlines()))]


def _is_tied(pattern: str) -> bool:
    return pattern.startswith("/") or "/" in pattern.rstrip("/")


def _no_opinion(path: Path, is_folder: bool) -> None:
    return None
