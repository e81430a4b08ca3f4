"""What the audit trail is told of a change to a connection."""

import random

from orchestrator.core.connections import edits
from orchestrator.core.records import ConnectionRecord

HOSTS = (
    "db.example",
    "https://ann:{}@db.example/",
    "ann:{}@db.example:5432",
    "https://hooks.example/services/{}",
    "db.example?key={}",
    "DRIVER=odbc;PWD={}",
    "host=db password={}",
)


def test_each_changed_field_is_named_and_no_secret_is_told():
    dice = random.Random(0)

    def any_record():
        secret = f"hush{dice.random()}"
        fields = dict.fromkeys(("login", "password", "schema", "extra", "description"), secret)
        kept = {name: value for name, value in fields.items() if dice.random() < 0.7}
        return ConnectionRecord("id", host=dice.choice(HOSTS).format(secret), **kept)

    for _ in range(300):
        old, new = any_record(), any_record()
        told = list(edits.differences(old, new))
        changed = [f for f in old.__struct_fields__ if getattr(old, f) != getattr(new, f)]
        assert [each.split()[0] for each in told] == changed
        assert "hush" not in str(told) + edits.destination(new)
