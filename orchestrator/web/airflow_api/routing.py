"""Declaring operations, and finding the one for a request.

FastAPI's routes match the decoded path, in which a slash inside an id would end the id.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import unquote

from starlette.exceptions import HTTPException

from orchestrator.core.permissions import Role
from orchestrator.web.airflow_api.answers import Unsupported
from orchestrator.web.airflow_api.parameters import convert
from orchestrator.web.airflow_api.versions import Version

Handler = TypeVar("Handler", bound=Callable[..., Any])

_PLACEHOLDER = re.compile(r"\{(\w+)(?::(int|path))?\}")


@dataclass(frozen=True)
class Operation:
    """One method on one path. `{name:int}` is a number, and `{name:path}` may span segments."""

    version: Version
    method: str
    path: str  # below /airflow
    handler: Callable[..., Any]
    role: Role | None  # None if it needs no login
    status: int = 200
    is_served: bool = True

    @cached_property
    def regex(self) -> re.Pattern[str]:
        def group(part: re.Match[str]) -> str:
            return f"(?P<{part[1]}>{'.+' if part[2] == 'path' else '[^/]+'})"

        return re.compile(_PLACEHOLDER.sub(group, self.path))

    @cached_property
    def takes_query(self) -> bool:
        return "query" in inspect.signature(self.handler).parameters

    @property
    def generality(self) -> list[int]:
        """Sorts a fixed segment before a placeholder, and that before one that spans segments."""
        return [("{" in part) + (":path" in part) for part in self.path.split("/")]

    def arguments(self, found: dict[str, str]) -> dict[str, Any]:
        kinds = dict(_PLACEHOLDER.findall(self.path))
        return {
            name: convert(int, text, "path", name) if kinds[name] == "int" else text
            for name, text in found.items()
        }


@dataclass(frozen=True)
class _Declarer:
    """Makes the decorators for one method."""

    method: str
    operations: list[Operation]

    def __call__(
        self,
        path: str,
        only: Version | None = None,
        *,
        status: int = 200,
        role: Role | None = None,
        public: bool = False,
        prefixed: bool = True,
    ) -> Callable[[Handler], Handler]:
        """By default reading needs the role viewer, and any other method the role operator."""
        usual = Role.VIEWER if self.method == "GET" else Role.OPERATOR
        needed = None if public else role or usual

        def register(handler: Handler) -> Handler:
            for version in [only] if only else Version:
                whole = version.prefix + path if prefixed else path
                operation = Operation(version, self.method, whole, handler, needed, status)
                self.operations.append(operation)
            return handler

        return register


class Routes:
    """The operations of one module. Each is in both versions, unless `only` names one."""

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.get, self.post, self.put, self.patch, self.delete = (
            _Declarer(method, self.operations)
            for method in ("GET", "POST", "PUT", "PATCH", "DELETE")
        )

    def unsupported(self, why: str, *requests: str, only: Version | None = None) -> None:
        """Answer requests such as "GET /roles" with 501. `why` also says what to use."""

        def refuse(*_: Any, query: Any, **__: Any) -> None:
            raise Unsupported(why)

        for request in requests:
            method, path = request.split()
            self.operations += (
                Operation(version, method, version.prefix + path, refuse, Role.VIEWER, 501, False)
                for version in ([only] if only else Version)
            )


class Router:
    """All operations, the most specific path first."""

    def __init__(self, operations: Iterable[Operation]) -> None:
        self.operations: Sequence[Operation] = sorted(operations, key=lambda o: o.generality)

    def find(self, method: str, escaped_path: str) -> tuple[Operation, dict[str, str]]:
        """Return the operation with the texts of its placeholders, or raise 404 or 405."""
        allowed = set()
        for path in dict.fromkeys((escaped_path, escaped_path.removesuffix("/"))):
            for operation in self.operations:
                if found := operation.regex.fullmatch(path):
                    if operation.method == method:
                        return operation, {k: unquote(v) for k, v in found.groupdict().items()}
                    allowed.add(operation.method)
        if methods := ", ".join(sorted(allowed)):
            raise HTTPException(405, f"This address takes only {methods}.", {"Allow": methods})
        raise HTTPException(404, f"Airflow's API has nothing at {escaped_path[:200]}.")
