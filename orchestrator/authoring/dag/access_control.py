"""Reads a DAG's `access_control`, in either of Airflow's forms, as rights for teams."""

from collections.abc import Iterable, Mapping

from orchestrator.core.errors import did_you_mean
from orchestrator.core.spec.rights import Right, team_named_by
from orchestrator.core.wording import listed

# The names of `airflow.security.permissions` that `access_control` can hold.
RESOURCE_DAG = "DAGs"
RESOURCE_DAG_RUN = "DAG Runs"
ACTION_CAN_READ = "can_read"
ACTION_CAN_EDIT = "can_edit"
ACTION_CAN_DELETE = "can_delete"
ACTION_CAN_CREATE = "can_create"
ACTION_CAN_ACCESS_MENU = "menu_access"
DEPRECATED_ACTION_CAN_DAG_READ = "can_dag_read"
DEPRECATED_ACTION_CAN_DAG_EDIT = "can_dag_edit"
DAG_ACTIONS = frozenset({ACTION_CAN_READ, ACTION_CAN_EDIT, ACTION_CAN_DELETE})

_OLD_NAMES = {
    DEPRECATED_ACTION_CAN_DAG_READ: ACTION_CAN_READ,
    DEPRECATED_ACTION_CAN_DAG_EDIT: ACTION_CAN_EDIT,
}
# What each permission gives besides reading, which they all do.
_RIGHTS: dict[str, dict[str, tuple[Right, ...]]] = {
    RESOURCE_DAG: {
        ACTION_CAN_READ: (),
        ACTION_CAN_CREATE: (Right.TRIGGER,),
        ACTION_CAN_EDIT: (Right.PAUSE, Right.CHANGE_RUNS),
        ACTION_CAN_DELETE: (Right.DELETE,),
    },
    RESOURCE_DAG_RUN: {
        ACTION_CAN_READ: (),
        ACTION_CAN_CREATE: (Right.TRIGGER,),
        ACTION_CAN_EDIT: (Right.CHANGE_RUNS,),
        ACTION_CAN_DELETE: (),  # only an admin deletes runs and keeps their DAG
        ACTION_CAN_ACCESS_MENU: (),
    },
}


def rights_by_role(access_control: object) -> dict[str, tuple[Right, ...]] | None:
    """Check what a DAG was given, and return the rights of each role that it names."""
    if access_control is None:
        return None
    if not isinstance(access_control, Mapping):
        raise TypeError('access_control must be a dict, such as {"sales": {"can_read"}}.')
    for role in access_control:
        if not (isinstance(role, str) and team_named_by(role)):
            raise ValueError(f"access_control names the role {role!r}, which no team could be.")
    return {
        str.__str__(role): _rights_of(role, access_control[role]) for role in sorted(access_control)
    }


def _rights_of(role: str, given: object) -> tuple[Right, ...]:
    by_resource = given if isinstance(given, Mapping) else {RESOURCE_DAG: given}
    rights: set[Right] = set()
    for resource, names in by_resource.items():
        for permission in _permissions(role, resource, names):
            rights |= {Right.READ, *_RIGHTS[resource][permission]}
    # In Airflow whoever edits a DAG triggers it too, if their role may create runs at all.
    if Right.PAUSE in rights and RESOURCE_DAG_RUN not in by_resource:
        rights.add(Right.TRIGGER)
    return tuple(right for right in Right if right in rights)


def _permissions(role: str, resource: str, names: object) -> list[str]:
    """Check the permissions that a role has on one resource, and give them today's names."""
    gives = f"access_control gives {role!r}"
    if resource not in _RIGHTS:
        raise ValueError(f"{gives} rights on {resource!r}. It takes 'DAGs' and 'DAG Runs'.")
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise TypeError(f'{gives} {names!r}. Give a set of permissions, such as {{"can_read"}}.')
    known, permissions = _RIGHTS[resource], []
    for name in names:
        if not isinstance(name, str) or _OLD_NAMES.get(name, name) not in known:
            hint = did_you_mean(str(name), known) or f" There are {listed(list(known))}."
            raise ValueError(f"{gives} the unknown permission {name!r} on {resource!r}.{hint}")
        permissions.append(_OLD_NAMES.get(name, name))
    return permissions
