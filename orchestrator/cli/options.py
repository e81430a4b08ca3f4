"""Options that several commands share, with Airflow's spellings too."""

import re
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any, TypeVar

import click

from orchestrator.core.errors import BadInput
from orchestrator.core.validation import parse_conf, parse_moment

F = TypeVar("F", bound=Callable[..., Any])

EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class _Parsed(click.ParamType[Any]):
    """A type of option that one of our own functions parses."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except BadInput as error:
            self.fail(str(error), param, ctx)


def parse_pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise BadInput(f"{text!r} is not a regular expression: {error}.") from None


PATTERN = _Parsed("regex", parse_pattern)
DATE = _Parsed("date", parse_moment)
CONF = _Parsed("json", parse_conf)
JSON_OBJECT = _Parsed("json", partial(parse_conf, what="value"))


class DashTolerantCommand(click.Command):
    """A command whose arguments may start with a dash, as -5 does.

    Only an option's exact name counts as an option.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = (param for param in self.get_params(ctx) if isinstance(param, click.Option))
        takes_value = {name: not option.is_flag for option in options for name in option.opts}
        named, plain, rest = [], [], iter(args)
        for arg in rest:
            if arg == "--":
                plain += [*rest]
            elif takes_value.get(arg):
                if (value := next(rest, None)) is None:
                    ctx.fail(f"{arg} needs a value.")
                named += [arg, value]
            elif arg in takes_value or (arg[:2] == "--" and arg.partition("=")[0] in takes_value):
                named.append(arg)
            else:
                plain.append(arg)
        return super().parse_args(ctx, [*named, "--", *plain])


def combined(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Make one decorator of several options."""

    def apply(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


def ignored_flags(*flags: str) -> Callable[[F], F]:
    """Accept flags that people type for Airflow, and that ask for what happens anyway."""
    return combined(
        *(click.option(flag, is_flag=True, hidden=True, expose_value=False) for flag in flags)
    )


def dag_argument_or_option(command: Callable[..., None]) -> Callable[..., None]:
    """Take the DAG as an argument, or as the option that some of Airflow's commands have."""

    @click.argument("dag", required=False, metavar="DAG")
    @click.option("-d", "--dag-id", hidden=True)
    @wraps(command)
    def with_dag(dag: str | None, dag_id: str | None, **others: Any) -> None:
        if (dag is None) == (dag_id is None):
            raise click.UsageError("Name one DAG.")
        command(dag_id if dag is None else dag, **others)

    return with_dag


def _note_format(ctx: click.Context, param: click.Parameter, value: str | None) -> None:
    ctx.meta["output"] = value


as_json = combined(
    click.option(
        "--json",
        "as_json",
        is_flag=True,
        callback=lambda ctx, _, value: value or ctx.meta.get("output") in ("json", "yaml"),
        help="Print one JSON document.",
    ),
    click.option(
        "-o",
        "--output",
        type=click.Choice(["table", "plain", "json", "yaml"]),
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
no_date = click.option(
    "--no-date", is_flag=True, help="Give the run no logical date, as Airflow 3 can."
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
    click.option(
        "--include",
        multiple=True,
        metavar="PATTERN",
        help="Also take these files, which .gitignore hides or which lie beside dags/.",
    ),
)
upgrade = click.option(
    "--upgrade", is_flag=True, help="Resolve the requirements afresh, though they have not changed."
)
owner = click.option(
    "--team", help="Whose it is.  [default: an operator's team; for an admin, the whole cluster]"
)
of_team = click.option("--team", help="Only this team's own.")
date_range = combined(
    click.option(
        "--from", "-s", "--start-date", "first", type=DATE, help="The first logical date."
    ),
    click.option("--to", "-e", "--end-date", "last", type=DATE, help="The last logical date."),
)
attempt = click.option(
    "--attempt", "--try", "--try-number", type=click.IntRange(1), help="[default: the latest]"
)
map_index = click.option(
    "--map-index", type=click.IntRange(-1), help="Which one, of a mapped task."
)


def split_index(task: str, index: int | None) -> tuple[str, int | None]:
    """Return the task id and the map index, which may be given as a run shows it: load[2]."""
    found = re.fullmatch(r"(.+)\[(\d{1,9})\]", task)
    return (found[1], int(found[2])) if found else (task, index)


def split_bundle(text: str) -> tuple[str, str]:
    team, _, name = text.partition("/")
    if not (team and name):
        raise BadInput(f"Name the bundle as TEAM/BUNDLE, not {text!r}.")
    return team, name


def root_and_target(path: Path, root: Path | None) -> tuple[Path, Path]:
    """Return the folder that imports start from, and the path to load, both absolute."""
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
