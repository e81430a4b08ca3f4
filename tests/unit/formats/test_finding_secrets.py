"""Which parts of a Variable or a connection are secret."""

import json

import pytest

from orchestrator.core.connections import embedded_secrets
from orchestrator.core.connections.sensitive_values import (
    environment_secrets,
    secrets_of,
    variable_secrets,
)
from orchestrator.core.records import ConnectionRecord

TEXTS = [
    ("https://ann:s3cret@shop.test/api", "s3cret"),
    ("ann:s3cret@shop.test", "s3cret"),
    ("redis://:s3cret@cache.test:6379/0", "s3cret"),
    ("mssql://ann@server:s3@cret@db.test/sales?who=a@b", "s3@cret"),
    ("amqp://ann:s3/cret@queue.test", "s3/cret"),
    ("use ftp://ann:s3cret@files.test at night", "s3cret"),
    ("https://0123456789abcdefgh@git.test/repo", "0123456789abcdefgh"),
    ("https://shop.test/feed?page=2&access_token=s3cret&x=1", "s3cret"),
    ("jdbc:sqlserver://db.test;user=ann;Password=s3cret;ssl=true", "s3cret"),
    ("Driver=x;PWD={s3;cret};UID=ann", "s3;cret"),
    ("host=db.test password='s3 cret'", "s3 cret"),
]


@pytest.mark.parametrize(("text", "secret"), TEXTS)
def test_a_secret_in_a_url_or_connection_string_is_found_wherever_that_stands(text, secret):
    deep = json.dumps([{"sources": [json.dumps({"url": text})]}])
    assert secrets_of(ConnectionRecord("c", host=text)) == [secret]
    assert secrets_of(ConnectionRecord("c", extra=json.dumps({"more": deep}))) == [secret]
    assert variable_secrets("feeds", text) == variable_secrets("feeds", deep) == [secret]
    assert embedded_secrets.hide(text) == text.replace(secret, "***")


@pytest.mark.parametrize(
    "text",
    [
        "https://shop.test:8443/people/@ann",
        "ssh://git@git.test/repo",
        "abfss://a-long-container-name@store.test/x",
        "https://shop.test/?token_type=bearer&use_proxy=true",
        '{"proxy_port": 8080, "mail": "ann@shop.test"}',
    ],
)
def test_what_only_resembles_a_secret_is_left_alone(text):
    assert variable_secrets("feeds", text) == []


@pytest.mark.parametrize(
    ("key", "value", "secret"),
    [
        ("sources", '[[{"password": "s3cret"}]]', "s3cret"),
        ("sources", '{"db": {"password": 482913}}', "482913"),
        ("api_tokens", '["s3cret"]', "s3cret"),
        ("api_token", '"s3cret"', "s3cret"),
        ("feed", "https://ann:s3%2Fcret@shop.test", "s3/cret"),
    ],
)
def test_a_variables_secret_is_found_at_any_depth(key, value, secret):
    assert secret in variable_secrets(key, value)


def test_the_environment_gives_the_secrets_of_its_variables_and_connections():
    environment = {
        "AIRFLOW_VAR_API_TOKEN": "first",
        "AIRFLOW_VAR_REGION": "north",
        "AIRFLOW_CONN_A": "postgres://ann:second@db.test/sales",
        "AIRFLOW_CONN_B": '{"password": "third", "extra": {"api_key": "fourth"}}',
    }
    assert set(environment_secrets(environment)) == {"first", "second", "third", "fourth"}
