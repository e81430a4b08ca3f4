"""The decision about who may do what, and how `access_control` is read."""

import random

import pytest

from orchestrator.authoring.dag.access_control import rights_by_role
from orchestrator.core.errors import BadInput, Forbidden
from orchestrator.core.permissions import NO_TEAM, Grant, Principal, Role
from orchestrator.core.spec.rights import Right

READ, TRIGGER, CHANGE_RUNS, PAUSE, DELETE, MANAGE = Right
EDIT = {READ, TRIGGER, CHANGE_RUNS, PAUSE}
TEAMS = ("a", "b", "c")


def holder(*grants, team=""):
    return Principal("someone", team, grants)


def rights(principal, team, access_control=None):
    return {right for right in Right if principal.may(right, team, rights_by_role(access_control))}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (set(), set()),
        ({"can_read"}, {READ}),
        (["can_dag_read"], {READ}),
        (("can_dag_edit",), EDIT),
        ({"can_create"}, {READ, TRIGGER}),
        ({"can_edit", "can_delete"}, EDIT | {DELETE}),
        ({"DAGs": {"can_edit"}}, EDIT),
        ({"DAGs": {"can_edit"}, "DAG Runs": {"can_create"}}, EDIT),
        ({"DAGs": {"can_edit"}, "DAG Runs": {"can_read"}}, EDIT - {TRIGGER}),
        ({"DAG Runs": {"can_delete", "menu_access"}}, {READ}),
    ],
)
def test_permissions_give_rights_to_operators_and_only_reading_to_viewers(given, expected):
    assert rights(Principal.of_team("b"), "a", {"b": given}) == expected
    assert rights(holder(Grant(Role.VIEWER, "b")), "a", {"b": given}) == expected & {READ}
    assert rights(Principal.of_team("c"), "a", {"b": given}) == set()


@pytest.mark.parametrize(
    ("access_control", "cause"),
    [
        ({"b": {"can_reed"}}, "unknown permission 'can_reed' on 'DAGs'. Did you mean 'can_read'"),
        ({"b": {"DAG Runs": [["can_read"]]}}, "unknown permission"),
        ({"b": {"Pools": {"can_read"}}}, "rights on 'Pools'"),
        ({"b": "can_read"}, "Give a set"),
        ({"b": None}, "Give a set"),
        ({" ": {"can_read"}}, "no team could be"),
        ({1: {"can_read"}, "b": ()}, "no team could be"),
        (["b"], "must be a dict"),
    ],
)
def test_what_cannot_be_understood_is_refused(access_control, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        rights_by_role(access_control)


@pytest.mark.parametrize(
    ("role_name", "team", "is_meant"),
    [
        ("Data Science", "data-science", True),
        ("Sales", "sales", True),
        ("Sales", "Sales", True),
        ("sales", "Sales", False),
        ("team_a", "team-a", False),
        ("Admin", "admin", False),
        ("viewer", "sales", False),
    ],
)
def test_a_role_name_means_the_team_that_is_spelled_so(role_name, team, is_meant):
    assert bool(rights(Principal.of_team(team), "a", {role_name: {"can_read"}})) is is_meant


def test_airflows_own_roles_mean_everyone_who_has_such_a_role():
    staff, operator = holder(Grant(Role.VIEWER, NO_TEAM)), Principal.of_team("b")
    assert rights(staff, "a") == rights(staff, "a", {"Viewer": {"can_edit"}}) == {READ}
    assert rights(staff, "a", {}) == rights(staff, "a", {"Op": {"can_edit"}}) == set()
    assert rights(operator, "a", {"User": {"can_edit"}}) == EDIT


def test_an_admin_of_one_team_is_none_of_the_cluster():
    admin = holder(Grant(Role.ADMIN, "a"))
    assert (rights(admin, "a"), rights(admin, "b")) == (set(Right), {READ})
    with pytest.raises(Forbidden, match="needs the role admin"):
        admin.require(Role.ADMIN)


def test_the_default_team_is_ones_own_or_the_only_one_managed():
    a, b = Grant(Role.OPERATOR, "a"), Grant(Role.OPERATOR, "b")
    assert holder(a, b, team="b").acting_for(None) == "b"
    assert holder(a, Grant(Role.VIEWER, "b"), team="b").acting_for(None) == "a"
    for unclear in (holder(a, b), holder(Grant(Role.ADMIN)), holder(Grant(Role.OPERATOR))):
        with pytest.raises(BadInput, match="--team"):
            unclear.acting_for(None)


@pytest.mark.parametrize("seed", range(5))
def test_rights_add_up_and_access_control_lifts_nobody_above_their_role(seed):
    rng = random.Random(seed)
    permissions = ("can_read", "can_edit", "can_create", "can_delete")
    for _ in range(300):
        names = rng.sample((*TEAMS, "Viewer", "Op", "Admin"), rng.randrange(4))
        access = {name: rng.sample(permissions, rng.randrange(4)) for name in names}
        grants = [
            Grant(rng.choice(list(Role)), rng.choice((*TEAMS, None, NO_TEAM)), rng.random() < 0.2)
            for _ in range(rng.randrange(4))
        ]
        each = [rights(holder(grant), "a", access) for grant in grants]
        assert rights(holder(*grants), "a", access) == set().union(*each)
        for grant, has in zip(grants, each, strict=True):
            at_home = rights(holder(grant._replace(team="a")), "a")
            assert has == at_home if grant.team in ("a", None) else has <= at_home - {MANAGE}
            assert READ in has or not has
            assert grant.role is not Role.WORKER or not has
