"""Airflow 2's descriptions of data for inlets and outlets. Unlike assets, they start no run."""

from dataclasses import dataclass, field, fields
from typing import Any

from orchestrator.protocol.xcom_classes import stored_as


class _Entity:
    """The base of the entities, all of whose fields may be templates."""

    @property
    def template_fields(self: Any) -> list[str]:
        return [each.name for each in fields(self) if each.name != "type_hint"]


@stored_as("LineageFile")
@dataclass
class File(_Entity):
    """A file, by its URL."""

    url: str
    type_hint: str | None = None


@stored_as("LineageUser")
@dataclass(kw_only=True)
class User(_Entity):
    """An owner of a table."""

    email: str
    first_name: str | None = None
    last_name: str | None = None


@stored_as("LineageTag")
@dataclass(kw_only=True)
class Tag(_Entity):
    """A label on a table or a column."""

    tag_name: str


@stored_as("LineageColumn")
@dataclass(kw_only=True)
class Column(_Entity):
    """A column of a table."""

    name: str
    data_type: str
    description: str | None = None
    tags: list[Tag] = field(default_factory=list)


@stored_as("LineageTable")
@dataclass(kw_only=True)
class Table(_Entity):
    """A table in a database."""

    database: str
    cluster: str
    name: str
    tags: list[Tag] = field(default_factory=list)
    description: str | None = None
    columns: list[Column] = field(default_factory=list)
    owners: list[User] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)
    type_hint: str | None = None
