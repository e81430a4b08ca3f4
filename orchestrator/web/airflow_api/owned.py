"""What the operations on Variables, connections and pools share: teams, masks and bulk actions."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeVar

from pydantic import BaseModel

from orchestrator.core.connections.existence import Expect
from orchestrator.core.errors import BadInput
from orchestrator.web.airflow_api import bulk
from orchestrator.web.airflow_api.answers import Json
from orchestrator.web.json_bodies import Body


class Owned(Body):
    """The base of version 2's bodies. With no team, it is the caller's own, as in our API."""

    team_name: str | None = None


E = TypeVar("E", bound=Owned)


def team_of(body: BaseModel, in_query: str | None) -> str | None:
    """Return the team that a request names, in its body or with our parameter `team`."""
    in_body = body.team_name if isinstance(body, Owned) else None
    if in_body is not None and in_query not in (None, in_body):
        raise BadInput("`team` and the body's `team_name` name different teams.")
    return in_query if in_body is None else in_body


def given(body: BaseModel, changeable: Collection[str], mask: Collection[str] = ()) -> Json:
    """Return those of the changeable fields that were sent, and that any mask names."""
    if unknown := set(mask) - {*changeable, "team_name"}:
        raise BadInput(f"`update_mask` cannot name {min(unknown)[:60]!r}.")
    sent = body.model_dump(exclude_unset=True, by_alias=True)
    return {name: sent[name] for name in changeable if name in sent and (not mask or name in mask)}


def perform_bulk(
    body: bulk.Bulk[E],
    team: str | None,
    name_of: Callable[[E], str],
    write: Callable[[dict[str, E], str | None, Expect, Collection[str]], list[str]],
    delete: Callable[[list[str], str | None, Expect], list[str]],
) -> Json:
    """Take each action in one transaction for each team that it names."""

    def act(action: bulk.Create[E] | bulk.Update[E] | bulk.Delete[E]) -> Iterator[str]:
        by_team: dict[str | None, dict[str, Any]] = {}
        for entity in action.entities:
            if isinstance(entity, str):
                by_team.setdefault(team, {})[entity] = None
            else:
                by_team.setdefault(team_of(entity, team), {})[name_of(entity)] = entity
        for owner, entities in by_team.items():
            if isinstance(action, bulk.Delete):
                yield from delete(list(entities), owner, action.expect)
            else:
                mask = action.update_mask if isinstance(action, bulk.Update) else None
                yield from write(entities, owner, action.expect, mask or ())

    return bulk.perform(body, act)
