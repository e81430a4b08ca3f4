"""Prints tables and sentences for people, and JSON for scripts."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any
from unicodedata import combining, east_asian_width

import click

from orchestrator.cli.output.documents import printable
from orchestrator.core.errors import BadInput
from orchestrator.core.reporting.json_views import RunView, deadline_troubles

COLOURS = {
    "success": "green",
    "failed": "red",
    "upstream_failed": "yellow",
    "skipped": "magenta",
    "running": "cyan",
    "up_for_retry": "yellow",
    "deferred": "blue",
    "awaiting_input": "blue",
}
_CONTROL = dict.fromkeys((*range(32), *range(127, 160)), " ")
_TAIL_LINES = 20


def say(text: str) -> None:
    """Print progress or a remark on standard error, where it never mixes with a result."""
    click.echo(text, err=True)


class Remarks:
    """Says each thing once, as a task may ask the same again and again."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def say(self, sentence: str) -> None:
        if sentence not in self._said:
            self._said.add(sentence)
            say(one_line(sentence))


def print_json(document: Any) -> None:
    text = json.dumps(document, indent=2)
    if click.get_current_context().meta.get("output") == "yaml":
        import yaml

        text = yaml.safe_dump(json.loads(text), sort_keys=False, allow_unicode=True).rstrip()
    click.echo(text)


def print_result(document: Any, as_json: bool, sentence: str) -> None:
    """Print the document as JSON, or else the sentence."""
    print_json(document) if as_json else click.echo(sentence)


def counted(count: int, noun: str) -> str:
    """Return "1 run" or "2 runs"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def first_of(names: Sequence[str], most: int) -> str:
    """Join the first `most` names, and say how many more there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def one_line(value: Any) -> str:
    """Format a value for a cell of a table, without control characters."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(one_line, value))
    return "" if value is None else str(value).translate(_CONTROL)


def width_of(text: str) -> int:
    """Return the width in a terminal, where 数 takes two columns and an accent on its own none."""
    if text.isascii():
        return len(text)
    return sum(1 + (east_asian_width(c) in "WF") for c in text if not combining(c))


def short_time(moment: str | None) -> str:
    return moment[:19].replace("T", " ") if moment else ""


def duration(started_at: str | None, ended_at: str | None) -> str:
    if not (started_at and ended_at):
        return ""
    seconds = (
        datetime.fromisoformat(ended_at) - datetime.fromisoformat(started_at)
    ).total_seconds()
    return f"{seconds:.2f} s" if seconds < 100 else f"{seconds / 60:.1f} min"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]], err: bool = False) -> None:
    cells = [[heading.upper() for heading in headings], *([*map(one_line, row)] for row in rows)]
    widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        padded = (
            click.style(cell, fg=COLOURS.get(cell)) + " " * (width - width_of(cell))
            for cell, width in zip(row, widths, strict=True)
        )
        lines.append("  ".join(padded).rstrip())
    click.echo("\n".join(lines), err=err)


def print_records(records: Sequence[Mapping[str, Any]], as_json: bool, *keys: str) -> None:
    """Print the records as JSON, or else these keys of them as a table."""
    if as_json:
        print_json(records)
        return
    is_time = [key.endswith(("_at", "_date", "_run")) or key == "at" for key in keys]
    rows = (
        [
            short_time(record[k]) if time else record[k]
            for k, time in zip(keys, is_time, strict=True)
        ]
        for record in records
    )
    print_table([key.replace("_", " ") for key in keys], rows)


def count_states(states: Iterable[str]) -> str:
    return ", ".join(f"{count} {state}" for state, count in Counter(states).most_common())


def flagged_reason(run: Mapping[str, Any]) -> str:
    """Return a run's reason, pointing out if a green run has one."""
    hides = run["state"] == "success" and run["reason"]
    return f"green, but {run['reason']}" if hides else one_line(run["reason"])


def print_run(run: RunView, err: bool = False) -> None:
    tasks = run.get("tasks", {})
    rows = (
        (
            f"{name} {task.get('label', '')}".rstrip(),
            task["state"],
            task["tries"],
            duration(task.get("started_at"), task.get("ended_at")),
            task.get("reason"),
        )
        for name, task in tasks.items()
    )
    why = "why" if any("reason" in task for task in tasks.values()) else ""
    print_table(("task", "state", "tries", "time", why), rows, err)
    state = click.style(run["state"], fg=COLOURS.get(run["state"]), bold=True)
    took = duration(run["started_at"], run["ended_at"])
    counts = count_states(task["state"] for task in tasks.values()) or "no tasks"
    line = f"\n{run['dag_id']} {run['run_id']}: {state}{' in ' * bool(took)}{took} ({counts})"
    click.echo(line, err=err)
    if run["reason"]:
        lead = "The run is " * (run["state"] == "success")
        click.secho(f"{lead}{flagged_reason(run)}.", fg="yellow", err=err)
    for trouble in deadline_troubles(run.get("deadlines", ())):
        click.secho(trouble.translate(_CONTROL), fg="yellow", err=err)
    print_note("Note", run.get("note"), err)
    for name, task in tasks.items():
        print_note(f"Note on {name}", task.get("note"), err)


def print_note(heading: str, note: str | None, err: bool = False) -> None:
    """Print a note, if there is one, with its later lines indented."""
    if note:
        click.echo(f"{heading}: " + "\n  ".join(map(one_line, note.splitlines())), err=err)


def print_tail(name: str, log: bytes, err: bool = False) -> None:
    click.secho(f"\nThe end of the log of {name}:", bold=True, err=err)
    for line in log.decode(errors="replace").splitlines()[-_TAIL_LINES:]:
        click.echo(f"  {line[:2000]}", err=err)


def print_problems(
    errors: Iterable[Mapping[str, Any]], warnings: Iterable[Mapping[str, Any]]
) -> None:
    for kind, colour, problems in (("warning", "yellow", warnings), ("error", "red", errors)):
        for problem in problems:
            place = ":".join(str(part) for part in (problem["file"], problem["line"]) if part)
            code = f" [{problem['code']}]" if "code" in problem else ""
            message = "\n".join(map(printable, problem["message"].splitlines()))
            label = click.style(kind, fg=colour, bold=True)
            say(f"{printable(place)}: {label}{printable(code)}: {message}")


def confirm(question: str, yes: bool) -> None:
    """Ask the user unless `yes`, and raise if they do not agree."""
    if yes:
        return
    try:
        agreed = click.confirm(question, err=True)
    except click.Abort:
        if sys.stdin.isatty():
            raise KeyboardInterrupt from None
        raise BadInput("Nobody answered, so nothing was changed. Pass --yes.") from None
    if not agreed:
        raise BadInput("Nothing was changed.")


def write_export(target: str, text: str) -> None:
    """Write to a file that only its owner can read, or with "-" to standard output."""
    if target == "-":
        click.echo(text)
        return
    try:
        with open(target, "w", encoding="utf-8", opener=_owner_only) as file:
            file.write(text + "\n")
    except OSError as error:
        raise BadInput(f"Cannot write {target}: {error.strerror}.") from None
    say(f"Wrote {Path(target)}.")


def _owner_only(path: str, flags: int) -> int:
    descriptor = os.open(path, flags, 0o600)
    if Path(path).is_file():
        os.fchmod(descriptor, 0o600)
    return descriptor
