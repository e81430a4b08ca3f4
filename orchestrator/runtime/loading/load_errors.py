"""Turning whatever stopped a file from loading into a file, a line and a cause."""

import builtins
import pkgutil
import re
import sys
from collections.abc import Sequence
from itertools import dropwhile
from traceback import walk_tb
from types import FrameType

from orchestrator.airflow_compat.names import lookup
from orchestrator.authoring.context.callables import parameters_of
from orchestrator.authoring.exceptions import AirflowClusterPolicyViolation
from orchestrator.authoring.extensions import policies
from orchestrator.authoring.logs import display_text
from orchestrator.core import limits
from orchestrator.core.errors import did_you_mean
from orchestrator.core.spec.load_report import LoadError
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.tracebacks import (
    is_our_bug,
    is_ours,
    message_of,
    one_line,
    user_traceback,
)
from orchestrator.runtime.tracing import (
    import_effects,
    imported_libraries,
    inputs,
    outside_reads,
    wrapping,
)

_PASTED_CHARACTERS = {
    **dict.fromkeys(("201C", "201D", "201E"), 'a curly quote. Replace it with a straight one: "'),
    **dict.fromkeys(("2018", "2019"), "a curly quote. Replace it with a straight one: '"),
    **dict.fromkeys(("2013", "2014", "2212"), "a long dash. Replace it with a hyphen: -"),
    "00A0": "a non-breaking space. Replace it with a plain one",
    "200B": "a space of no width. Delete it",
}
# They wrap what the file calls.
_TRACERS = {
    each.__file__ for each in (import_effects, imported_libraries, inputs, outside_reads, wrapping)
}
_UNKNOWN_KEYWORD = re.compile(r"(\w+)(?:\.__init__)?\(\) got an unexpected keyword \w+ '(\w+)'")


class LoadTimeout(BaseException):
    """A file has run for too long. `except Exception` cannot swallow it."""


def load_error_of(error: BaseException, bundle: Bundle, path: str) -> LoadError:
    """Describe an error at the last line of the user's own code that led to it."""
    steps = walk_tb(error.__traceback__)
    frames = [step for step in steps if step[0].f_code.co_filename not in _TRACERS]
    places = [(frame.f_code.co_filename, line) for frame, line in frames]
    own: list[tuple[str, int | None]] = [
        (file, line) for file, line in places if file == path or bundle.holds(file)
    ]
    if isinstance(error, SyntaxError) and (
        error.filename == path or bundle.holds(error.filename or "")
    ):
        own.append((error.filename or path, error.lineno or None))
    file, line = own[-1] if own else (path, getattr(error, "dag_file_line", None))
    message = _cause(error, frames[-1][0] if frames else None, bundle)
    if not own and not isinstance(error, AirflowClusterPolicyViolation):
        message = _fault_of_policy(error, places) or message
    if file != path:
        imported_at = next((f", line {at}" for each, at in own if each == path), "")
        message += f" (while loading {bundle.relative(path)}{imported_at})"
    return LoadError(
        display_text(bundle.relative(file)), line, display_text(message, limits.REASON_CHARS)
    )


def _fault_of_policy(error: BaseException, places: Sequence[tuple[str, int]]) -> str | None:
    """Describe an error that has come from a policy outside the bundle."""
    if not (called := list(dropwhile(lambda place: place[0] != policies.__file__, places))):
        return None
    theirs = [
        f" ({file}, line {line})"
        for file, line in called
        if not (is_ours(file) or "importlib" in file)
    ]
    if isinstance(error, SyntaxError):
        theirs.append(f" ({error.filename}, line {error.lineno})")
    return f"The worker's cluster policy failed{''.join(theirs[:1])}: {one_line(error)}"


def _cause(error: BaseException, frame: FrameType | None, bundle: Bundle) -> str:
    if isinstance(error, SystemExit):
        code = "" if error.code is None else repr(error.code)
        return f"The file calls sys.exit({code}) while it loads. Move that into a task."
    if isinstance(error, SyntaxError):
        return _syntax_fault(error)
    if is_our_bug(error):
        return user_traceback(error)
    if frame and is_ours(frame.f_code.co_filename) and message_of(error):
        return message_of(error) if not isinstance(error, LookupError) else one_line(error)
    hint = _hint(error, frame, bundle)
    return f"{one_line(error).rstrip('.')}.{hint}" if hint else one_line(error)


def _syntax_fault(error: SyntaxError) -> str:
    fault = f"{type(error).__name__}: {error.msg}"
    code_point = re.search(r"U\+(\w{4})", fault)
    if code_point and code_point[1] in _PASTED_CHARACTERS:
        return f"{fault}. It is {_PASTED_CHARACTERS[code_point[1]]}"
    return fault


def _hint(error: BaseException, frame: FrameType | None, bundle: Bundle) -> str:
    """A suggestion for mending a common mistake, or an empty string."""
    name = getattr(error, "name", None)
    if isinstance(error, NameError) and name and frame:
        if name in ("datetime", "timedelta"):
            return f" Import it: from datetime import {name}"
        if name in sys.stdlib_module_names or name == "pendulum":
            return f" Import it: import {name}"
        if name in lookup.own_names() and name != "dag":
            return f" Import it: from {lookup.import_path_of(name)} import {name}"
        return did_you_mean(name, [*frame.f_locals, *frame.f_globals, *vars(builtins)])
    if isinstance(error, AttributeError) and name:
        return did_you_mean(name, (each for each in dir(error.obj) if not each.startswith("_")))
    if isinstance(error, ModuleNotFoundError) and name:
        return _missing_module(name, bundle)
    if isinstance(error, ImportError) and (wanted := re.search(r"name '(\w+)'", str(error))):
        offered = lookup.own_names() if name == "orchestrator" else dir(sys.modules.get(name or ""))
        return did_you_mean(wanted[1], offered)
    if frame and (call := _UNKNOWN_KEYWORD.match(message_of(error))):
        called = frame.f_globals.get(call[1])
        positional, by_keyword, _ = parameters_of(called) if callable(called) else ((), (), False)
        return did_you_mean(call[2], [*positional, *by_keyword])
    if re.search(r"for (>>|<<): '(list|tuple)' and '(list|tuple)'", message_of(error)):
        return " To put each task of one list before all of another, use cross_downstream()."
    return ""


def _missing_module(name: str, bundle: Bundle) -> str:
    package, _, module = name.rpartition(".")
    folders = getattr(sys.modules.get(package), "__path__", ()) if package else bundle.paths
    names = [each.name for each in pkgutil.iter_modules(folders)]
    hint = did_you_mean(module, names if package else [*names, "airflow"])
    return hint or ("" if package else " If it is a package, add it to requirements.txt.")
