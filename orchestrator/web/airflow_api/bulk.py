"""Version 2's bulk forms: a list of actions, each of which succeeds or fails by itself."""

from collections.abc import Callable, Iterable
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import Field

from orchestrator.core.connections.existence import Expect
from orchestrator.core.errors import BadInput, Forbidden
from orchestrator.web.airflow_api.answers import Json, status_of
from orchestrator.web.json_bodies import Body

T = TypeVar("T")

_IF_IT_EXISTS = {"fail": Expect.NEW, "skip": Expect.NEW_OR_SKIP, "overwrite": Expect.EITHER}
_IF_IT_IS_MISSING = {"fail": Expect.EXISTING, "skip": Expect.EXISTING_OR_SKIP}


class Create(Body, Generic[T]):
    action: Literal["create"]
    entities: list[T]
    action_on_existence: Literal["fail", "skip", "overwrite"] | None = None

    @property
    def expect(self) -> Expect:
        return _IF_IT_EXISTS[self.action_on_existence or "fail"]


class _OnExisting(Body):
    action_on_non_existence: Literal["fail", "skip"] | None = None

    @property
    def expect(self) -> Expect:
        return _IF_IT_IS_MISSING[self.action_on_non_existence or "fail"]


class Update(_OnExisting, Generic[T]):
    action: Literal["update"]
    entities: list[T]
    update_mask: list[str] | None = None


class Delete(_OnExisting, Generic[T]):
    action: Literal["delete"]
    entities: list[str | T]


class Bulk(Body, Generic[T]):
    """The body of a bulk form, such as `Bulk[VariableBody]`."""

    actions: list[Annotated[Create[T] | Update[T] | Delete[T], Field(discriminator="action")]]


def perform(
    bulk: Bulk[T], act: Callable[[Create[T] | Update[T] | Delete[T]], Iterable[str]]
) -> Json:
    """Take the actions in turn, and return the answer. `act` yields the names that it changes."""
    results: Json = dict.fromkeys(("create", "update", "delete"))
    for action in bulk.actions:
        result = results[action.action] = results[action.action] or {"success": [], "errors": []}
        try:
            result["success"].extend(act(action))
        except (BadInput, Forbidden) as error:
            result["errors"].append({"error": str(error), "status_code": status_of(error)})
    return results
