import json
import random

import pytest

from orchestrator.core.connections.airflow_exports import parse_connections, parse_variables
from orchestrator.core.connections.connection_uri import from_json, from_text, from_uri, to_uri
from orchestrator.core.connections.sensitive_values import secrets_of, variable_secrets
from orchestrator.core.errors import BadInput
from orchestrator.core.records import ConnectionRecord

WAREHOUSE = ConnectionRecord(
    "dw", "postgres", "db.test", 5432, "sales", "ann", "p@ss#1", '{"sslmode": "require"}'
)
WAREHOUSE_URI = "postgres://ann:p%40ss%231@db.test:5432/sales?sslmode=require"
WAREHOUSE_FIELDS = {
    "conn_type": "postgres",
    "description": None,
    "login": "ann",
    "password": "p@ss#1",
    "host": "db.test",
    "port": 5432,
    "schema": "sales",
    "extra": '{"sslmode": "require"}',
}


def test_a_uri_and_json_say_the_same():
    assert from_text("dw", WAREHOUSE_URI.replace("postgres", "postgresql")) == WAREHOUSE
    assert from_text("dw", json.dumps(WAREHOUSE_FIELDS)) == WAREHOUSE
    assert to_uri(WAREHOUSE) == WAREHOUSE_URI


@pytest.mark.parametrize(
    ("uri", "field", "value"),
    [
        ("http://https://api.test:8443", "host", "https://api.test"),
        ("http://https%3A%2F%2Fapi.test", "host", "https://api.test"),
        ("http://api.test/?next=http://other.test", "host", "api.test"),
        ("sqlite://%2FData%2Fa.db", "host", "/Data/a.db"),
        ("google-cloud-platform://", "conn_type", "google_cloud_platform"),
        ("aws://?__extra__=%7B%22a%22%3A+1%7D", "extra", '{"a": 1}'),
    ],
)
def test_the_odd_forms_of_a_uri_are_read(uri, field, value):
    assert getattr(from_uri("c", uri), field) == value


def test_any_text_survives_a_uri():
    dice = random.Random(3)

    def text():
        return "".join(dice.choices("a:/@?#%&=+ é", k=dice.randint(1, 6)))

    for _ in range(300):
        extra = json.dumps({text(): dice.choice([text(), 1, [text()]])})
        host = dice.choice(["db.test", "https://db.test"])
        record = ConnectionRecord("c", "my_type", host, 1, text(), text(), text(), extra)
        assert from_uri("c", to_uri(record)) == record


@pytest.mark.parametrize(
    "text",
    [
        "hunter2",
        '"pg://ann:hunter2@db.test"',
        "pg://ann:hunter2@db.test/sales # live",
        "pg://ann:hunter2/x@db.test",
        '{"port": "hunter2"}',
        '{"password": hunter2}',
    ],
)
def test_a_bad_connection_is_refused_without_showing_it(text):
    with pytest.raises(BadInput, match="'dw'") as refusal:
        from_text("dw", text)
    assert "hunter2" not in str(refusal.value)


def test_a_misspelt_field_gets_a_suggestion():
    with pytest.raises(BadInput, match="Did you mean 'password'"):
        from_json("dw", {"pasword": "x"})


def test_secrets_are_passwords_and_values_with_sensitive_names():
    extra = json.dumps({"region": "eu", "X-Api-Key": "k1", "keyfile_dict": {"id": "k2"}})
    record = ConnectionRecord("c", password="a b", extra=extra)
    assert set(secrets_of(record)) == {"a b", "a%20b", "k1", "k2"}
    assert variable_secrets("SLACK_TOKEN", "t") == ["t"]
    assert variable_secrets("db", '{"host": "h", "password": "p"}') == ["p"]
    assert variable_secrets("region", "eu") == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.json", json.dumps({"dw": WAREHOUSE_FIELDS}, indent=2)),
        (
            "c.YAML",
            "dw:\n" + "".join(f"  {k}: {json.dumps(v)}\n" for k, v in WAREHOUSE_FIELDS.items()),
        ),
        (".env", f"# exported\ndw={WAREHOUSE_URI}\n"),
        ("c.env", f"dw={json.dumps(WAREHOUSE_FIELDS)}\n"),
    ],
)
def test_every_export_of_connections_is_read_also_from_windows(name, text):
    assert parse_connections(text.encode(), name) == [WAREHOUSE]
    assert parse_connections(text.replace("\n", "\r\n").encode("utf-8-sig"), name) == [WAREHOUSE]
    assert parse_connections(text.replace("\n", "\r").encode(), name) == [WAREHOUSE]


def test_exported_variables_keep_their_values_and_descriptions():
    exported = {"a": "text", "b": 3, "c": {"value": 1}, "d": {"value": [], "description": "why"}}
    assert parse_variables(json.dumps(exported).encode(), "v.json") == {
        "a": ("text", None),
        "b": ("3", None),
        "c": ('{\n  "value": 1\n}', None),
        "d": ("[]", "why"),
    }


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("c.json", b"{hunter2"),
        ("c.json", b"[]"),
        ("c.json", b"\xff"),
        ("c.json", b"[" * 100_000),
        ("c.json", b'{"dw": 3}'),
        ("c.yaml", b"dw: {password: hunter2"),
        ("c.env", b"hunter2"),
    ],
    ids=range(7),
)
def test_a_bad_export_is_refused_by_its_name(name, data):
    with pytest.raises(BadInput, match=name) as refusal:
        parse_connections(data, name)
    assert "hunter2" not in str(refusal.value)
