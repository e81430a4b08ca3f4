"""The OpenAPI document as a reference: with each route's role, and each parameter's meaning."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import cache
from typing import Any, NamedTuple

from fastapi import APIRouter, FastAPI
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute

from orchestrator.core.listing import has_words
from orchestrator.core.permissions import Role
from orchestrator.web.pages import api_glossary

Json = dict[str, Any]

_REFERENCE = re.compile(r"#/components/schemas/([\w-]+)")


class Operation(NamedTuple):
    """One method on one path, and what the document says of it."""

    method: str
    path: str
    anchor: str
    topic: str
    summary: str  # the first paragraph of its description
    more: list[str]
    spec: Json


@cache
def document(app: FastAPI) -> Json:
    """Each operation has `x-role`: the least role that it lets in, or null if it needs no token."""
    api = deepcopy(app.openapi())
    for path, route in _routes(app.state.routers):
        role = max(_roles(route.dependant), key=list(Role).index, default=None)
        for method in route.methods or ():
            spec = api["paths"][path][method.lower()]
            spec["x-role"] = role
            for parameter in spec.get("parameters", ()):
                _explain(parameter, api_glossary.of_parameter(route.name, parameter["name"]))
    for name, schema in api["components"]["schemas"].items():
        for field, spec in schema.get("properties", {}).items():
            _explain(spec, api_glossary.of_field(name, field))
    return api


def _routes(routers: Mapping[str, Sequence[APIRouter]]) -> Iterator[tuple[str, APIRoute]]:
    for prefix, some in routers.items():
        for route in (route for router in some for route in router.routes):
            if isinstance(route, APIRoute) and route.include_in_schema:
                yield prefix + route.path_format, route


def _roles(dependant: Dependant) -> Iterator[Role]:
    """The roles of the very dependencies that turn a caller away."""
    for each in dependant.dependencies:
        if role := getattr(each.call, "role", None):
            yield role
        yield from _roles(each)


def _explain(spec: Json, meaning: str | None) -> None:
    if meaning:
        spec.setdefault("description", meaning)


def _operations(api: Json) -> Iterator[Operation]:
    for path, methods in api["paths"].items():
        for method, spec in methods.items():
            summary, *more = spec.get("description", spec["summary"]).split("\n\n")
            anchor, topic = spec["operationId"], spec["tags"][0]
            yield Operation(method.upper(), path, anchor, topic, summary, more, spec)


def search(api: Json, words: str) -> dict[str, list[Operation]]:
    """The operations that have each of the words, by topic."""
    topics: dict[str, list[Operation]] = {}
    for one in _operations(api):
        names = (parameter["name"] for parameter in one.spec.get("parameters", ()))
        texts = (
            one.method,
            one.path,
            one.topic,
            one.spec["x-role"],
            one.summary,
            *one.more,
            *names,
        )
        if has_words(words, *texts):
            topics.setdefault(one.topic, []).append(one)
    return topics


def types_in(api: Json, shown: Iterable[Operation]) -> list[str]:
    """The names of the objects that these operations take or give, at any depth."""
    schemas, found = api["components"]["schemas"], set[str]()
    pending = [one.spec for one in shown]
    while pending:
        names = set(_REFERENCE.findall(json.dumps(pending.pop()))) - found
        found |= names
        pending += (schemas[name] for name in names)
    return sorted(n for n in found if "properties" in schemas[n] and "ValidationError" not in n)
