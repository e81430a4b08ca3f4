import json
import random

import pytest

from orchestrator.core.connections import connection_uri, placeholders
from orchestrator.core.connections.sensitive_values import variable_secrets


def random_value(rng, depth=0):
    kind = rng.random() if depth < 3 else 1
    if kind < 0.35:
        keys = rng.sample(["table", "password", "api_key", "url", "options"], rng.randint(1, 3))
        return {key: random_value(rng, depth + 1) for key in keys}
    if kind < 0.5:
        return [random_value(rng, depth + 1) for _ in range(rng.randint(0, 2))]
    if kind < 0.6:
        return json.dumps(random_value(rng, depth + 1))
    word = f"word{rng.randrange(10**8, 10**9)}"
    return rng.choice(
        [word, f"ftp://me:{word}@host", f"x?token={word}", rng.randrange(10**8, 10**9)]
    )


def shape(value):
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    return [shape(item) for item in value] if isinstance(value, list) else type(value)


@pytest.mark.parametrize("key", ["settings", "db_password"])
def test_a_variable_keeps_its_shape_and_none_of_its_secrets(key):
    rng = random.Random(key)
    for _ in range(400):
        value = {"inside": random_value(rng)}
        text = json.dumps(value)
        shown = placeholders.for_variable(key, text)
        assert shape(json.loads(shown)) == shape(value)
        secrets = [each for each in variable_secrets(key, text) if any(map(str.isdigit, each))]
        assert not [secret for secret in secrets if secret in shown]


def test_a_secret_that_is_repeated_under_a_harmless_name_is_replaced_there_too():
    text = json.dumps({"password": "long-enough", "command": "login long-enough", "table": "t"})
    assert json.loads(placeholders.for_variable("db", text)) == {
        "password": "<var.db.password>",
        "command": "<var.db.command>",
        "table": "t",
    }


def test_an_environment_loses_its_secrets_and_its_backends_and_nothing_else():
    kept = {"PWD": "/work", "no_proxy": "a,b", "TOKENIZERS_PARALLELISM": "false", "STAGE": "prod"}
    changes = placeholders.for_environment(
        kept
        | {
            "AIRFLOW_CONN_DB": "postgres://me:pw@host:5432/db?role=admin",
            "AIRFLOW_CONN_BAD": "no uri",
            "AIRFLOW__SECRETS__BACKEND_KWARGS": "{}",
            "AIRFLOW__SMTP__SMTP_PASSWORD_CMD": "cat /run/smtp",
            "AIRFLOW__CORE__FERNET_KEY": "abc",
            "https_proxy": "http://me:pw@proxy",
        }
    )
    record = connection_uri.from_text("db", changes.pop("AIRFLOW_CONN_DB"))
    assert (record.conn_type, record.host, record.port) == ("postgres", "<conn.db.host>", 0)
    assert json.loads(record.extra) == {"role": "<conn.db.extra.role>"}
    assert changes == {
        "AIRFLOW_CONN_BAD": None,
        "AIRFLOW__SECRETS__BACKEND_KWARGS": None,
        "AIRFLOW__SMTP__SMTP_PASSWORD_CMD": None,
        "AIRFLOW__SMTP__SMTP_PASSWORD": "<env.AIRFLOW__SMTP__SMTP_PASSWORD>",
        "AIRFLOW__CORE__FERNET_KEY": "<env.AIRFLOW__CORE__FERNET_KEY>",
        "https_proxy": "http://me:***@proxy",
    }
