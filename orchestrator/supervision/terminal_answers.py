"""Asking whoever runs a DAG without a cluster, on standard input and error.

An answer is one line: `Approve`, `red, blue`, `OK {"count": 3}`, or `review: Approve` for one task.
"""

import getpass
import json
import os
import re
import select
import sys
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from orchestrator.core.errors import BadInput
from orchestrator.core.runs.approvals import (
    Approval,
    ApprovalRequest,
    Person,
    Reply,
    Silence,
    reply_at_timeout,
    reply_of,
    what_timeout_does,
)
from orchestrator.core.validation import parse_conf

# Once nobody can answer, a longer wait than this would only keep the run from its end.
_LONGEST_IDLE_SECONDS = 60
_ADDRESSED = re.compile(r"([\w.-]+(?:\[\d+\])?):\s+(.*)")
_CONTROL = dict.fromkeys({*range(32), *range(127, 160)} - {9, 10}, " ")


class TerminalAnswers:
    """Shows one request at a time, and turns lines of input into replies."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._partial = b""
        self._has_ended = False
        self._shown: set[int] = set()

    def step(
        self, waiting: Sequence[Approval], now: datetime, seconds: float = 0
    ) -> tuple[int, Reply] | None:
        """Return the id and the reply of a request, if any has one within `seconds`."""
        for approval in waiting:
            is_first = approval is waiting[0]
            if is_first or self._has_ended:
                self._show(approval)
            if is_first and self._line_for(approval, is_first) is None:
                self._read(seconds)
            if reply := self._typed(approval, is_first, now) or self._silence(approval, now):
                return approval.id, reply
        return None

    def _show(self, approval: Approval) -> None:
        if approval.id in self._shown:
            return
        self._shown.add(approval.id)
        asked = approval.request
        lines = ["", f"{approval.name} asks: {asked.subject}", *filter(None, [asked.body])]
        for name, param in asked.params.items():
            default = "***" if param.is_secret else json.dumps(param.default)
            lines.append(f"  {name} = {default}  {param.description or ''}".rstrip())
        if approval.deadline:
            lines.append(
                f"At {approval.deadline:%Y-%m-%d %H:%M:%S} UTC {what_timeout_does(asked)}."
            )
        how = "one or more, with commas," if asked.multiple else "one"
        more = ', and then any params as {"name": value}' if asked.params else ""
        _say("\n".join([*lines, f"Type {how} of {' | '.join(asked.options)}{more}:"]))

    def _read(self, seconds: float) -> None:
        """Take in what has been typed, without waiting for a line to be finished."""
        if self._has_ended:
            select.select([], [], [], seconds)
            return
        if (data := _available_input(seconds)) is None:
            return
        self._has_ended = not data
        *whole, self._partial = (self._partial + (data or b"\n")).split(b"\n")
        self._lines += filter(None, (line.decode(errors="replace").strip() for line in whole))

    def _line_for(self, approval: Approval, is_first: bool) -> tuple[str, str] | None:
        """Find a request's next line, and the answer in it. The first gets those without a name."""
        named = ((line, _ADDRESSED.fullmatch(line)) for line in self._lines)
        plain = None
        for line, match in named:
            if match and match[1] == approval.name:
                return line, match[2]
            if is_first and (not match or line.startswith(approval.request.options)):
                plain = plain or (line, line)
        return plain

    def _typed(self, approval: Approval, is_first: bool, now: datetime) -> Reply | None:
        while found := self._line_for(approval, is_first):
            self._lines.remove(found[0])
            try:
                options, params = _parse(found[1], approval.request)
                return reply_of(_user(), approval.request, options, params, now)
            except BadInput as error:
                _say(str(error))
                if not sys.stdin.isatty():  # the next line was meant for the next request
                    return Reply(now, silence=Silence.NOBODY_THERE)
        return None

    def _silence(self, approval: Approval, now: datetime) -> Reply | None:
        left = (approval.deadline - now).total_seconds() if approval.deadline else None
        if left is not None and left <= 0:
            return reply_at_timeout(approval.request, now)
        is_hopeless = self._has_ended and self._line_for(approval, True) is None
        if not is_hopeless or (left is not None and left <= _LONGEST_IDLE_SECONDS):
            return None
        if left is None:
            return Reply(now, silence=Silence.NOBODY_THERE)
        _say(f"The input has ended, so {approval.name} times out now.")
        return reply_at_timeout(approval.request, now)


def _available_input(seconds: float) -> bytes | None:
    """What standard input has now: None if nothing yet, and no bytes at its end."""
    try:
        descriptor = sys.stdin.fileno()
    except (AttributeError, OSError, ValueError):  # it is closed, or a test has replaced it
        try:
            return sys.stdin.readline().encode()
        except (AttributeError, OSError, ValueError):
            return b""
    return os.read(descriptor, 65_536) if select.select([descriptor], [], [], seconds)[0] else None


def _parse(line: str, asked: ApprovalRequest) -> tuple[list[str], dict[str, Any]]:
    if line in asked.options:
        return [line], {}
    text, brace, rest = line.partition("{")
    params, text = parse_conf(brace + rest, "answer") if brace else {}, text.strip()
    if not text and len(asked.options) == 1:
        return [*asked.options], params
    parts = [text] if text in asked.options or not asked.multiple else text.split(",")
    return [part.strip() for part in parts], params


def _user() -> Person:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        name = str(os.getuid())
    return Person(name, name)


def _say(text: str) -> None:
    sys.stderr.write(f"{text.translate(_CONTROL)}\n")
    sys.stderr.flush()
