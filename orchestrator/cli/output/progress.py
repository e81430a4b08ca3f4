"""Shows a run's progress on standard error: a live table in a terminal, plain lines in a pipe."""

import re
import sys
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

import click

from orchestrator.cli.output import console
from orchestrator.core.reporting.json_views import TaskView, iso
from orchestrator.core.states import FINAL_STATES, TaskState
from orchestrator.core.wording import shortened

_WIDEST_NAME = 24
_NARROWEST_LINE = 40
_STAMP = re.compile(r"^\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\] (INFO - )?")
_UNREPORTED_STATES = (
    TaskState.PENDING,
    TaskState.SCHEDULED,
    TaskState.QUEUED,
    TaskState.UP_FOR_RESCHEDULE,
)


class Progress:
    """Prints a line whenever a task's state changes."""

    def __init__(self) -> None:
        self._told: dict[str, tuple[str, int]] = {}

    def show_log(self, lines: Iterable[tuple[str, str]]) -> None:
        if text := "\n".join(f"{name} | {line}" for name, line in lines):
            self._print(text)

    def show_tasks(self, tasks: Mapping[str, TaskView]) -> None:
        news = []
        for name, task in tasks.items():
            now = (task["state"], task["tries"])
            if task["state"] not in _UNREPORTED_STATES and self._told.get(name) != now:
                self._told[name] = now
                reason = f": {console.one_line(task['reason'])}" if "reason" in task else ""
                news.append(f"{name} {task['state']}{reason}")
        if news:
            self._print("\n".join(news))

    def set_live(self, is_live: bool) -> None:
        """Allow or forbid it to redraw what it has printed."""

    def close(self) -> None:
        pass

    def _print(self, text: str) -> None:
        console.say(text)


class LiveProgress(Progress):
    """Keeps a table of the tasks up to date, below their logs."""

    def __init__(self, names: Iterable[str]) -> None:
        from rich.console import Console
        from rich.live import Live

        super().__init__()
        self._name_width = min(_WIDEST_NAME, max(map(len, names), default=0))
        self._console = Console(stderr=True, highlight=False)
        self._live = Live(console=self._console, transient=True, auto_refresh=False)
        self._live.start()

    def set_live(self, is_live: bool) -> None:
        if is_live:
            self._live.start()
        else:
            self._live.stop()

    def show_log(self, lines: Iterable[tuple[str, str]]) -> None:
        """Print the lines in a column, without their times, and a return value on one line."""
        shown = []
        for name, stamped in lines:
            line, label = _STAMP.sub("", stamped), f"{name:<{self._name_width}} | "
            if line != stamped and line.startswith("Returned "):
                line = shortened(line, max(_NARROWEST_LINE, self._console.width - len(label)))
            shown.append(click.style(label, dim=True) + line)
        if shown:
            self._print("\n".join(shown))

    def show_tasks(self, tasks: Mapping[str, TaskView]) -> None:
        if not self._live.is_started:
            super().show_tasks(tasks)
            return
        from rich.console import Group
        from rich.table import Table
        from rich.text import Text

        room = max(3, min(20, self._console.height - 4))
        shown = list(tasks.items())
        if len(shown) > room:
            shown.sort(
                key=lambda item: (item[1]["state"] != "running", item[1]["state"] in FINAL_STATES)
            )
        table, now = Table.grid(padding=(0, 2)), iso(datetime.now(UTC))
        for name, task in shown[:room]:
            state = Text(task["state"], console.COLOURS.get(task["state"], "dim"))
            took = console.duration(task.get("started_at"), task.get("ended_at", now))
            table.add_row(Text(name), state, took)
        counts = Text(console.count_states(task["state"] for task in tasks.values()), "bold")
        self._live.update(Group("", table, counts), refresh=True)

    def close(self) -> None:
        self._live.stop()

    def _print(self, text: str) -> None:
        from rich.text import Text

        self._console.print(Text.from_ansi(text[-100_000:]), soft_wrap=True)


def for_this_terminal(names: Iterable[str] = ()) -> Progress:
    """`names` are those of the tasks whose logs it will show."""
    return LiveProgress(names) if sys.stderr.isatty() else Progress()
