"""A team's Variables and connections hide the cluster's."""

import pytest
from support.stored import install

from orchestrator.core.records import ConnectionRecord
from orchestrator.core.spec.dag import DagSpec, Dialect, DialectChoice
from orchestrator.services.bundles import load_requests
from orchestrator.store.bundles import bundles
from orchestrator.store.secrets import connections, variables
from orchestrator.store.secrets.cipher import Cipher, new_key, reseal

KEY = new_key()
CIPHER = Cipher(KEY)


@pytest.fixture
def db(database):
    with database.transaction() as connection:
        for team in (None, "a"):
            variables.put(connection, CIPHER, "region", f"of {team}", None, team=team)
            record = ConnectionRecord("shop", host=f"of {team}")
            connections.put(connection, CIPHER, record, overwrite=False, team=team)
        yield connection


def test_each_team_gets_its_own_or_else_the_clusters_also_under_a_new_key(db):
    new = new_key()
    assert reseal(db, Cipher(f"{new},{KEY}")) == 4
    for team, expected in (("a", "of a"), ("b", "of None"), (None, "of None")):
        found = variables.resolve(db, Cipher(new), "region", team)
        assert found.value == connections.resolve(db, Cipher(new), "shop", team).host == expected
        assert variables.revisions(db, ["region"], team) == {"region": found.revision}
    assert not variables.delete(db, ["region"], team="b")
    assert variables.delete(db, ["region"], team="a")
    assert variables.resolve(db, Cipher(new), "region", "a").value == "of None"


@pytest.mark.parametrize(("changed", "reloaded"), [(None, {"b"}), ("a", {"a"}), ("c", set())])
def test_only_the_bundles_that_see_a_value_are_reloaded(db, changed, reloaded):
    for team in "ab":
        spec = DagSpec(dag_id=team, file="f", dialect=DialectChoice(Dialect(3), ""), tasks=())
        bundles.set_variables_read(db, install(db, spec, team=team).id, {"region": "seen"})
    load_requests.reload_readers(db, ["region"], team=changed)
    assert {b.owner for b in bundles.list_all(db) if len(bundles.history(db, b.id)) > 1} == reloaded
