"""Reading the parameters of a query, or of a batch form's body. What is not read is refused."""

from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any, Self, TypeVar, overload

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
)

from orchestrator.core.errors import BadInput, did_you_mean
from orchestrator.core.listing import Order, Page, Pattern, Range, Sort
from orchestrator.web.airflow_api.answers import Invalid, Problem
from orchestrator.web.airflow_api.versions import V1, Version

T = TypeVar("T")

ALL = "~"  # in place of an id or a pattern
PAGE_LIMIT = 100
_MOST_VALUES = 10_000
_MOST_SORT_KEYS = 10
_LONGEST_PATTERN = 2_000


def _restore_plus(value: Any) -> Any:
    """The + of an offset that was not escaped in a query arrives as a space."""
    return value.replace(" ", "+") if isinstance(value, str) and "T" in value else value


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("the time is out of range") from None


# Types for parameters and for the fields of bodies, which the database can hold.
Moment = Annotated[datetime, BeforeValidator(_restore_plus), AfterValidator(_in_utc)]
AwareMoment = Annotated[AwareDatetime, AfterValidator(_in_utc)]
Integer = Annotated[int, Field(ge=-(2**31), lt=2**31)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Number = Annotated[float, Field(allow_inf_nan=False)]
_SAFE: dict[Any, Any] = {datetime: Moment, int: Integer, float: Number}


def invalid(error: ValidationError, *place: str) -> Invalid:
    found = error.errors(include_url=False, include_input=False)
    return Invalid(*(Problem((*place, *e["loc"]), e["msg"], e["type"]) for e in found))


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(_SAFE.get(kind, kind))


def convert(kind: Any, value: Any, *place: str) -> Any:
    """Make a value of a type, or raise Invalid about that place in the request."""
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        raise invalid(error, *place) from None


class Parameters:
    """Named values. Read them in a `with` block, whose end refuses any that were not read.

    One that is empty or null counts as not given, as clients send those for what is not set.
    """

    def __init__(self, version: Version, given: Iterable[tuple[str, Any]], place: str) -> None:
        self.version, self._place = version, place
        self._given: dict[str, list[Any]] = {}
        self._known: set[str] = set()
        for name, value in given:
            if value not in ("", None):
                self._given.setdefault(name, []).extend(value if type(value) is list else [value])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.refuse_unread()

    def refuse_unread(self) -> None:
        if unread := [name[:100] for name in self._given if name not in self._known]:
            hint = did_you_mean(unread[0], self._known)
            message = f"This operation has no such parameter.{hint}"
            raise Invalid(Problem((self._place, unread[0]), message, "extra_forbidden"))

    def _take(self, name: str) -> list[Any]:
        self._known.add(name)
        return self._given.get(name, [])

    def _invalid(self, name: str, message: str) -> Invalid:
        return Invalid(Problem((self._place, name), message))

    @overload
    def one(self, name: str, kind: type[T]) -> T | None: ...
    @overload
    def one(self, name: str, kind: type[T], default: T) -> T: ...
    def one(self, name: str, kind: Any, default: Any = None) -> Any:
        values = self._take(name)
        if any(value != values[0] for value in values):
            raise self._invalid(name, "Give one value, not several.")
        return convert(kind, values[0], self._place, name) if values else default

    def many(self, name: str, kind: type[T]) -> tuple[T, ...]:
        """Read a repeated parameter. In version 1, commas separate values too."""
        values = self._take(name)
        if self.version is V1 and self._place == "query":
            values = [part for value in values for part in value.split(",")]
        if len(values) > _MOST_VALUES:
            raise self._invalid(name, f"Give at most {_MOST_VALUES} values.")
        return tuple(convert(kind, value, self._place, name) for value in values)

    def refuse(self, why: str, *names: str) -> None:
        """Refuse parameters that Airflow has and we cannot apply, if they are given."""
        for name in names:
            if self._take(name):
                raise BadInput(f"`{name}` cannot be applied here: {why}")

    def page(self) -> Page:
        """Read `limit` and `offset`. A limit past the most is cut, as in Airflow."""
        prefix = "page_" if self._place == "body" else ""
        limit, offset = (self.one(prefix + name, Count) for name in ("limit", "offset"))
        if limit is None or (self.version is V1 and limit == 0):
            limit = PAGE_LIMIT if self.version is V1 or prefix else PAGE_LIMIT // 2
        return Page(min(limit, PAGE_LIMIT), offset or 0)

    def order(self, keys: Mapping[str, str] | Collection[str], *default: str) -> Order:
        """Read `order_by`. `keys` has the names that it may use, or maps each to one of ours."""
        names = self.many("order_by", str) or default
        if len(names) > _MOST_SORT_KEYS:
            raise BadInput(f"`order_by` takes at most {_MOST_SORT_KEYS} names.")
        order = []
        for name in names:
            if (key := name.removeprefix("-")) not in keys:
                raise BadInput(f"Cannot order by {key[:60]!r}. Use one of {', '.join(keys)}.")
            order.append(Sort(keys[key] if isinstance(keys, Mapping) else key, key != name))
        return tuple(order)

    def range(self, name: str, kind: type = datetime) -> Range:
        """Read NAME_gte, NAME_gt, NAME_lte and NAME_lt."""
        return Range(*(self.one(f"{name}_{bound}", kind) for bound in Range._fields))

    def pattern(self, name: str, *, alternatives: bool = True) -> Pattern:
        """Read NAME_pattern and, in version 2, NAME_prefix_pattern. There `|` means "or"."""
        if self.version is V1:
            return Pattern(self.terms(f"{name}_pattern", alternatives=False))
        names = (f"{name}_pattern", f"{name}_prefix_pattern")
        return Pattern(*(self.terms(each, alternatives=alternatives) for each in names))

    def terms(self, name: str, *, alternatives: bool = True) -> tuple[str, ...]:
        """Read the text of a search, as the parts of a `Pattern`."""
        if (text := self.one(name, str, ALL)) == ALL:
            return ()
        if len(text) > _LONGEST_PATTERN:
            raise self._invalid(name, f"A pattern has at most {_LONGEST_PATTERN} characters.")
        either = text.split("|") if alternatives and "|" in text else ()
        return tuple(term.strip() for term in either if term.strip()) or (text,)

    def update_mask(self, *changeable: str) -> frozenset[str]:
        """Read which of the body's fields count. It is empty if all do."""
        return checked_mask(self.many("update_mask", str), changeable)


def checked_mask(given: Iterable[str], changeable: Collection[str]) -> frozenset[str]:
    """Return the names in an `update_mask`, or refuse one that cannot be changed."""
    names = [name.strip() for value in given for name in value.split(",")]
    if unknown := [name for name in names if name not in changeable]:
        allowed = ", ".join(changeable)
        raise BadInput(f"`update_mask` cannot name {unknown[0][:60]!r}, only {allowed}.")
    return frozenset(names)
