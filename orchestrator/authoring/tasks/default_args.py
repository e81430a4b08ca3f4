"""How `default_args` reach the `__init__` of every operator class."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from inspect import CO_VARKEYWORDS, unwrap
from typing import TYPE_CHECKING, Any, NamedTuple

from orchestrator.authoring.graph import scope
from orchestrator.core.errors import did_you_mean

if TYPE_CHECKING:
    from orchestrator.authoring.tasks.base_operator import BaseOperator

Init = Callable[..., None]


class Arguments(NamedTuple):
    """The names that an `__init__` takes, those that it needs, and whether it has `**kwargs`."""

    names: frozenset[str]
    required: frozenset[str]
    takes_any: bool


def arguments_of(init: Init) -> Arguments:
    """Read the arguments of an `__init__` from its code object.

    `inspect.signature` would cost each attempt 50 µs a class.
    """
    function = unwrap(init)
    code = getattr(function, "__code__", None)
    if code is None:
        return Arguments(frozenset(), frozenset(), False)
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    optional = {
        *names[code.co_argcount - len(function.__defaults__ or ()) : code.co_argcount],
        *(function.__kwdefaults__ or ()),
    }
    takes_any = bool(code.co_flags & CO_VARKEYWORDS)
    return Arguments(frozenset(names[1:]), frozenset(names[1:]) - optional, takes_any)


def named_by_inits(classes: Iterable[type]) -> set[str]:
    """Every argument that the `__init__` of any of these classes names."""
    inits = (vars(each)["__init__"] for each in classes if "__init__" in vars(each))
    return {name for init in inits for name in arguments_of(init).names}


def defaults_for(kwargs: Mapping[str, Any]) -> Mapping[str, Any]:
    """The defaults of an operator with these arguments: its own, its groups', its DAG's."""
    group = kwargs.get("task_group")
    dag = kwargs.get("dag") or scope.current_dag(group)
    own: Mapping[str, Any] = kwargs.get("default_args") or {}
    if dag is None:
        return own
    of_group = (group or scope.current_group(dag)).default_args
    return {**dag.default_args, **of_group, **own} if of_group or own else dag.default_args


def with_defaults(init: Init, more_names: Iterable[str] = ()) -> Init:
    """Wrap an operator's `__init__`, so that `default_args` fill in what the call leaves out."""
    names, required, takes_any = arguments_of(init)
    wants_defaults = takes_any or "default_args" in names
    # These two are merged with their defaults, not replaced by them.
    names = names.union(more_names) - {"default_args", "params"}

    @wraps(init)
    def initialise(self: BaseOperator, *args: Any, **kwargs: Any) -> None:
        if args:
            raise TypeError(
                f"{type(self).__name__} takes keyword arguments only, as in task_id={args[0]!r}."
            )
        if defaults := defaults_for(kwargs):
            for name in names.intersection(defaults):
                kwargs.setdefault(name, defaults[name])
            if wants_defaults:
                kwargs["default_args"] = defaults
        if not kwargs.keys() >= required:
            raise TypeError(_missing(type(self), required, kwargs))
        init(self, **kwargs)
        if type(self).__init__ is initialise:
            self.set_xcomargs_dependencies()

    initialise.applies_defaults = init  # type: ignore[attr-defined]
    return initialise


def applies_defaults(init: Init) -> bool:
    """Whether `with_defaults` has wrapped this `__init__` already."""
    # `wraps` copies attributes, so a user's decorator around ours would carry the mark too.
    marked = getattr(init, "applies_defaults", None)
    return marked is not None and marked is getattr(init, "__wrapped__", None)


def _missing(operator: type, required: frozenset[str], given: Mapping[str, Any]) -> str:
    absent = sorted(required.difference(given))
    for name in given.keys() - required - {"task_id"}:
        if hint := did_you_mean(name, absent):
            return f"{operator.__name__} has no argument {name!r}.{hint}"
    return f"{operator.__name__} needs the argument {' and '.join(map(repr, absent))}."


def apply_defaults(init: Init) -> Init:
    """Do nothing. This is Airflow 1's decorator, and every `__init__` gets its defaults anyway."""
    return init
