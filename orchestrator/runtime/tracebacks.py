"""Errors as their author should see them: with their frames, and ours only for a bug of ours."""

import dis
from pathlib import Path
from traceback import TracebackException, extract_tb, format_exception

import jinja2

from orchestrator.authoring.logs import display_text
from orchestrator.core import limits

OUR_FOLDER = f"{Path(__file__).parents[1]}/"
_HIDDEN = (OUR_FOLDER, jinja2.__path__[0], "<frozen ", "<template>")
_BUG_TYPES = (ArithmeticError, AttributeError, LookupError, NameError)


def is_ours(file: str) -> bool:
    return file.startswith(OUR_FOLDER)


def is_hidden(file: str) -> bool:
    """Whether frames in this file are left out of what a task's author is shown."""
    return file.startswith(_HIDDEN)


def is_our_bug(error: BaseException) -> bool:
    """Whether our own code is at fault: no `raise` of ours meant it, and no user code led to it."""
    step = last = error.__traceback__
    while step and is_ours(step.tb_frame.f_code.co_filename):
        last, step = step, step.tb_next
    if step or not last or not isinstance(error, _BUG_TYPES):
        return False
    return last.tb_frame.f_code.co_code[last.tb_lasti] != dis.opmap["RAISE_VARARGS"]


def user_traceback(error: BaseException) -> str:
    """Format an error without our frames and Jinja's, unless it is a bug of ours."""
    if is_our_bug(error):
        return "".join(format_exception(error)).rstrip()
    report = TracebackException.from_exception(error)
    waiting = [report]
    while waiting:
        each = waiting.pop()
        each.stack[:] = [frame for frame in each.stack if not is_hidden(frame.filename)]
        waiting += filter(None, (each.__cause__, each.__context__, *(each.exceptions or ())))
    text = "".join(report.format()).rstrip()
    return text.replace(f"{type(error).__module__}.", "") if _is_our_class(error) else text


def _is_our_class(error: BaseException) -> bool:
    return type(error).__module__.startswith("orchestrator.")


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def one_line(error: BaseException) -> str:
    """Say in one line what went wrong. The names of Airflow's own exceptions add nothing."""
    notes = getattr(error, "__notes__", []) if _is_our_class(error) else []
    text = " ".join(map(str, [message_of(error), *notes]))
    name, message = type(error).__name__, " ".join(text[:20_000].split())
    line = message if _is_our_class(error) and message else f"{name}: {message}".removesuffix(": ")
    return display_text(line, limits.REASON_CHARS)


def cause_of_failure(error: BaseException) -> str:
    """The same, but an error with no message, such as a bare `assert`, is known by its line.

    A group of errors is known by its first, as asyncio gives every group the same message.
    """
    if isinstance(error, BaseExceptionGroup):
        first = cause_of_failure(error.exceptions[0])
        return display_text(f"{one_line(error)}: {first}", limits.REASON_CHARS)
    line = one_line(error)
    theirs = [] if message_of(error) else extract_tb(error.__traceback__)
    if frame := next((f for f in reversed(theirs) if not is_hidden(f.filename)), None):
        line += f" in {frame.name}: {frame.line}" if frame.line else ""
    return display_text(line, limits.REASON_CHARS)
