"""The lines with which a stub offers one of our objects under one of Airflow's names.

Run as a program, it prints `orchestrator/__init__.pyi`.
"""

import re
from collections.abc import Iterable, Mapping
from importlib import import_module

from orchestrator.airflow_compat.names import lookup
from orchestrator.airflow_compat.names.lookup import Location

_DECORATORS, _CONTEXT = f"{__package__}.decorators", f"{__package__}.context"
# The objects that a stub beside this file describes better than their source can.
_DECLARED_IN = {
    "orchestrator.authoring.dag.dag": (_DECORATORS, {"dag"}),
    "orchestrator.authoring.tasks.task_group_decorator": (_DECORATORS, {"task_group"}),
    "orchestrator.operators.decorators.task": (
        _DECORATORS,
        {"task", "setup", "teardown", "result", "TaskDecorators"},
    ),
    "orchestrator.authoring.current": (_CONTEXT, {"get_current_context"}),
    "orchestrator.authoring.context.task_context": (_CONTEXT, {"Context"}),
}
_OWN_HEADER = f'''"""What `from orchestrator import …` gives, for type checkers.

To renew it: python -m {__package__}.exports > orchestrator/__init__.pyi
"""

'''


def stub_of(names: Mapping[str, Location], more: Iterable[str] = ()) -> str:
    """The text of a stub that offers these objects, with `more` lines, which may use `_Any`."""
    imports, others = [], []
    for name, location in sorted(names.items()):
        module, own = _as_declared(name, location)
        if (module, own) == location and own not in vars(import_module(module)):
            # The module's `__getattr__` gives it, and pyright does not follow that.
            others.append(f"{name}: {'str' if type(lookup.fetch(location)) is str else '_Any'}")
        elif own == name:
            imports.append(f"from {module} import {name} as {name}")
        else:  # a stub does not pass on what it imports under another name
            imports.append(f"from {module} import {own} as _{name}")
            others.append(f"{name} = _{name}")
    text = "".join(f"{line}\n" for line in (*sorted(imports), *more, *others))
    return f"from typing import Any as _Any\n{text}" if re.search(r"\b_Any\b", text) else text


def _as_declared(name: str, location: Location) -> Location:
    """Where a type checker finds an object."""
    module, own = location
    stub, declared = _DECLARED_IN.get(module, (module, set()))
    if own in declared:
        return stub, own
    if own == "TaskFunction":  # Airflow has two types for it
        return _DECORATORS, name
    if module.endswith(".shims.decorators"):
        value = lookup.fetch(location)
        is_operator = isinstance(value, type)
        return (value.__module__, value.__qualname__) if is_operator else (_DECORATORS, own)
    return location


def own_stub() -> str:
    public = {name: place for name, place in lookup.own_names().items() if name[0] != "_"}
    return _OWN_HEADER + stub_of(public)


if __name__ == "__main__":
    print(own_stub(), end="")
