"""The mapping from a provider's groups to roles."""

import random

import pytest

from orchestrator.core.errors import BadInput
from orchestrator.core.group_roles import describe, parse, principal_of
from orchestrator.core.permissions import NO_TEAM, Grant, Role
from orchestrator.core.spec.rights import Right

GRANTS = {
    "admin": Grant(Role.ADMIN),
    "admin:ml": Grant(Role.ADMIN, "ml"),
    "operator": Grant(Role.OPERATOR),
    "operator:sales": Grant(Role.OPERATOR, "sales"),
    "viewer": Grant(Role.VIEWER, NO_TEAM),
    "viewer:*": Grant(Role.VIEWER),
    "viewer:ml": Grant(Role.VIEWER, "ml"),
}


@pytest.mark.parametrize("seed", range(20))
def test_a_person_gets_exactly_what_their_groups_give_whatever_those_are_called(seed):
    rng = random.Random(seed)
    names = ["".join(rng.choices("aAü /:=,-@", k=rng.randint(1, 8))) for _ in range(6)]
    entries = [(rng.choice(names), rng.choice(list(GRANTS))) for _ in range(8)]

    def written(name):
        return f'"{name}"' if "," in name or name != name.strip() else name

    space = rng.choice(["", " ", "\n"])
    mapping = parse("".join(f"{space}{written(name)}{space}={role}," for name, role in entries))
    assert mapping == tuple((name, GRANTS[role]) for name, role in entries)
    groups = rng.sample(names, rng.randint(0, 3))
    expected = list(dict.fromkeys(role for name, role in entries if name in groups))
    person = principal_of("person:ann", groups, mapping)
    assert (describe(person.grants) if person else None) == (", ".join(expected) or None)


def test_a_person_acts_for_the_first_team_that_they_operate():
    mapping = parse("a=viewer:ml,b=admin,c=operator:sales,d=operator:web")
    teams = [principal_of("p", list(groups), mapping).team for groups in ("dcba", "ab", "b")]
    assert teams == ["sales", "ml", ""]


def test_only_a_viewer_of_all_teams_reads_what_access_control_hides():
    mapping = parse("staff=viewer,audit=viewer:*")
    staff, auditor = (principal_of("p", [group], mapping) for group in ("staff", "audit"))
    assert staff.may(Right.READ, "hr") and not staff.may(Right.READ, "hr", {})
    assert auditor.may(Right.READ, "hr", {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" , ", "maps no group"),
        ("staff", "GROUP=ROLE"),
        ("=admin", "GROUP=ROLE"),
        ('"staff=admin', "GROUP=ROLE"),
        ("staff=", "must be viewer, operator or admin"),
        ("staff=Admin", "not 'Admin'"),
        ("machines=worker:sales", "not for people"),
        ("staff=operator:", "The team ''"),
        ("staff=operator:a b", "The team 'a b'"),
        ("CN=Staff,DC=example=viewer", "double quotes"),
    ],
)
def test_a_malformed_mapping_is_refused(text, cause):
    with pytest.raises(BadInput, match=cause):
        parse(text)
