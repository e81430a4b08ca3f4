"""Descriptors for Airflow's attributes: those that can be overridden, and those that we lack."""

from collections.abc import Callable
from itertools import dropwhile
from typing import Any, Generic, TypeVar

T = TypeVar("T")
C = TypeVar("C", bound=type)

INTERNAL = "It is part of Airflow's own scheduler and database."


class overridable_property(Generic[T]):
    """A read-only property that an assignment hides, where a plain one would refuse it.

    A user's subclass, or its `__init__`, may have its own attribute of that name.
    """

    def __init__(self, function: Callable[[Any], T]) -> None:
        self._function = function
        self.__doc__ = function.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        return self if instance is None else self._function(instance)  # type: ignore[return-value]


def freely_overridden(method: Callable[..., T]) -> Callable[..., T]:
    """Tell type checkers that an override may take other parameters, as Airflow allows."""
    return method


class UnsupportedAttribute:
    """An attribute of Airflow's that we lack. Reading it says so, and `hasattr` is false."""

    def __init__(self, name: str, message: str) -> None:
        self.name, self.message = name, message

    def __get__(self, instance: object, owner: type) -> Any:
        classes = dropwhile(lambda each: vars(each).get(self.name) is not self, owner.__mro__)
        for later in classes:  # a user's mixin may have something of that name
            if not isinstance(found := vars(later).get(self.name, self), UnsupportedAttribute):
                return found.__get__(instance, owner) if hasattr(found, "__get__") else found
        raise AttributeError(self.message)


def unsupported_attributes(holder: str, names_by_advice: dict[str, str]) -> Callable[[C], C]:
    """Decorate a class with the attributes that it lacks, each with advice for its reader.

    `holder` is what authors call the class's instances, such as "dag".
    """

    def mark(cls: C) -> C:
        for advice, names in names_by_advice.items():
            for name in names.split():
                setattr(
                    cls,
                    name,
                    UnsupportedAttribute(name, f"{holder}.{name} is not supported. {advice}"),
                )
        return cls

    return mark


def explain_missing(cls: type, name: str) -> None:
    """Raise the message of an unsupported attribute, if `name` is one.

    A class with a `__getattr__` needs this, as Python calls that in place of showing the message.
    """
    for each in cls.__mro__:
        if isinstance(found := vars(each).get(name), UnsupportedAttribute):
            raise AttributeError(found.message)
