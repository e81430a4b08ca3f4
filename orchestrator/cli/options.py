"""Options that several commands share, with Airflow's spellings too."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from orchestrator.core.errors import BadInput
from orchestrator.core.inputs import parse_conf, parse_moment

F = TypeVar("F", bound=Callable[..., Any])

EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class _Parsed(click.ParamType[Any]):
    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except BadInput as error:
            self.fail(str(error), param, ctx)


DATE = _Parsed("date", parse_moment)
CONF = _Parsed("json", parse_conf)


def combined(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


def _note_format(ctx: click.Context, param: click.Parameter, value: str | None) -> None:
    ctx.meta["output"] = value


as_json = combined(
    click.option(
        "--json",
        "as_json",
        is_flag=True,
        callback=lambda ctx, _, value: value or ctx.meta.get("output") == "json",
        help="Print one JSON document.",
    ),
    click.option(
        "-o",
        "--output",
        type=click.Choice(["table", "plain", "json"]),
        is_eager=True,
        expose_value=False,
        hidden=True,
        callback=_note_format,
    ),
)
yes = click.option("-y", "--yes", is_flag=True, help="Do not ask.")
conf = click.option("-c", "--conf", type=CONF, help="The run's conf: a JSON object.")
date = click.option(
    "--date",
    "-e",
    "-l",
    "--exec-date",
    "--logical-date",
    "date",
    type=DATE,
    help="The logical date, in UTC unless it has an offset.  [default: now]",
)
loading = combined(
    click.option(
        "--airflow",
        type=click.Choice([2, 3]),
        help="The version of Airflow to behave as.  [default: judged from each file]",
    ),
    click.option(
        "--root",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        metavar="DIR",
        help="The folder that imports start from.  [default: PATH, or its folder]",
    ),
)
map_index = click.option(
    "--map-index", type=click.IntRange(-1), help="Which one, of a mapped task."
)


def split_index(task: str, index: int | None) -> tuple[str, int | None]:
    """A mapped task can also be named as a run shows it: load[2]."""
    found = re.fullmatch(r"(.+)\[(\d{1,9})\]", task)
    return (found[1], int(found[2])) if found else (task, index)


def root_and_target(path: Path, root: Path | None) -> tuple[Path, Path]:
    # The last part keeps its name if it is a link, as `dags` often is.
    path = path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name
    if root is None:
        return (path if path.is_dir() else path.parent), path
    root = root.resolve()
    if path.is_dir():
        path = path.resolve()
    if not path.is_relative_to(root):
        raise BadInput(f"{path} is not inside the root {root}.")
    return root, path
