"""How the URLs of Postgres and Redis are read."""

import os
import random
import string
from urllib.parse import quote

import pytest
from kombu.utils.url import parse_url

from orchestrator.broker import address
from orchestrator.broker.celery_app import publisher_app, worker_app
from orchestrator.core.errors import BadInput
from orchestrator.store.db import postgres_url


@pytest.fixture(autouse=True)
def _no_libpq_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("url", "described"),
    [
        ("postgres://u:p@a/db", "a:5432/db"),
        ("postgresql+psycopg2://u:p/?#,@a:1/db", "a:1/db"),
        ("postgresql://u:p@a:1,b:2/db", "a:1,b:2/db"),
        ("postgresql://a,[::1]:2/db", "a:5432,[::1]:2/db"),
        ("postgresql://u:p@/db?host=a:1&host=b:2", "a:1,b:2/db"),
        ("postgresql://u:p@/db?host=a,b&port=1,2", "a:1,b:2/db"),
        ("postgresql://u:p@:7/db?host=a,::1", "a:7,[::1]:7/db"),
        ("postgresql:///db?host=/run/postgresql", "/run/postgresql:5432/db"),
        ("postgresql://%2Frun%2Fpg/db", "/run/pg:5432/db"),
        ("postgresql://?service=jobs", "the service jobs"),
    ],
)
def test_every_form_of_a_database_url_names_its_hosts(url, described):
    assert str(postgres_url.parse(url)) == described


def test_libpqs_variables_fill_in_what_a_url_leaves_out(monkeypatch):
    for name, value in {"PGHOST": "a,b", "PGPORT": "7", "PGCONNECT_TIMEOUT": "9"}.items():
        monkeypatch.setenv(name, value)
    bare, full = map(postgres_url.parse, ("postgres:///db", "postgres://c:1/db?connect_timeout=0"))
    assert (str(bare), bare.connect_seconds) == ("a:7,b:7/db", 9)
    assert (str(full), full.connect_seconds) == ("c:1/db", None)


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ("pool_size=3", "the parameter 'pool_size'"),
        ("connect_timeout=soon", "connect_timeout must"),
        ("host=a,b&port=1,2,3", "as many ports"),
        ("port=99999", "a port must"),
        ("target_session_attrs=standby", "target_session_attrs=standby"),
        ("client_encoding=LATIN1", "client_encoding"),
        ("replication=database", "'replication'"),
        ("sslrootcert=system&sslmode=require", "needs sslmode=verify-full"),
    ],
)
def test_a_database_parameter_that_cannot_be_honoured_is_refused_by_name(query, complaint):
    with pytest.raises(BadInput, match=complaint):
        postgres_url.parse(f"postgresql://u:p@a/db?{query}")


def test_redis_py_and_kombu_read_any_broker_url_alike():
    rng = random.Random(7)
    for _ in range(200):
        user, password = ("".join(rng.choices(string.punctuation + "aé ", k=6)) for _ in "12")
        user, db = rng.choice([user, ""]), rng.randrange(16)
        login = f"{quote(user, safe=';+')}:{quote(password, safe=';+:')}"
        ending = rng.choice(["/{}", "/{}/", "?db={}", "/?db={}", "/{0}?db={0}"]).format(db)
        url = f"redis://{login}@Some.Host:7{ending}"
        ours = address.connect(url).get_connection_kwargs()
        (for_kombu,) = address.parse(url).for_kombu().split(";")
        theirs = parse_url(for_kombu)
        wanted = ("some.host", 7, user or None, password)
        assert (ours["host"], ours["port"], ours["username"], ours["password"]) == wanted
        assert (theirs["hostname"], theirs["port"], theirs["userid"], theirs["password"]) == wanted
        assert ours["db"] == int(theirs["virtual_host"]) == db


def test_a_broker_urls_timeout_reaches_every_client():
    url = "redis://host/0?socket_timeout=30"
    options = [app(url).conf.broker_transport_options for app in (publisher_app, worker_app)]
    options.append(address.connect(url).get_connection_kwargs())
    assert [each["socket_timeout"] for each in options] == [30] * 3


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("redis://:hunter2@host/three", "must be a number"),
        ("redis://:hunter2@host/1?db=2", "two different values for db"),
        ("redis://host?socket_timeout=0", "socket_timeout must"),
        ("redis://host?master_name=m", "the option 'master_name'"),
        ("redis://:hunter2#@host", "must look like"),
        ("redis://a;redis://b", "must look like"),
        ("rediss://host?ssl_ca_certs=/nowhere.pem", "/nowhere.pem, which is no file"),
        ("sentinel://a;sentinel://b", "master_name=NAME"),
        ("sentinel://:hunter2@a;sentinel://:x@b?master_name=m", "different values for password"),
        ("sentinel://a;redis://b?db=1", "different values for its scheme"),
        ("sentinel://a?master_name=m&ssl_cert_reqs=none", "must have ssl=true"),
    ],
)
def test_a_broker_url_that_cannot_be_honoured_is_refused_by_name(url, complaint):
    with pytest.raises(BadInput, match=complaint) as refusal:
        address.parse(url)
    assert "hunter2" not in str(refusal.value)
