"""Reaching Postgres as companies run it: several hosts, PgBouncer, TLS and slow links."""

import random
import socket
import tempfile
import threading
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import psycopg2
import pytest
import sqlalchemy as sa
from support.certificates import write_certificate
from support.command import wait_for
from support.infrastructure import pgbouncer
from support.ports import free_port
from support.relay import Relay

from orchestrator.core.errors import BadInput, Unreachable
from orchestrator.standalone.accounts import unprivileged
from orchestrator.standalone.servers.postgres import StandalonePostgres
from orchestrator.store.db import write_probe
from orchestrator.store.db.postgres import Postgres

MB = 1024 * 1024
VALUES = sa.Table(
    "stored", sa.MetaData(), sa.Column("text", sa.Text), sa.Column("data", sa.LargeBinary)
)


def ask(url, statement, **options):
    with closing(Postgres(url, **options)) as database, database.connect() as db:
        result = db.exec_driver_sql(statement)
        return result.scalar() if result.returns_rows else None


def with_hosts(server, *ports):
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    return server.url.replace(f"127.0.0.1:{server.port}", hosts)


@pytest.fixture(scope="module")
def standby(server, tmp_path_factory):
    """A server in recovery, which has the password of `server` and offers TLS."""
    folder = tmp_path_factory.mktemp("standby")
    (folder / "password").write_text(server.password_file.read_text())
    with tempfile.TemporaryDirectory() as place:
        (certificate := write_certificate(Path(place, "server.pem"))).chmod(0o600)
        if account := unprivileged("postgres", "_postgres"):
            account.take_over(Path(place))
        tls = {"ssl": "on", "ssl_cert_file": certificate, "ssl_key_file": certificate}
        with StandalonePostgres(folder, tls) as second:
            second.stop()
            (folder / "data" / "standby.signal").touch()
            second.start()
            second.certificate = certificate
            yield second


def test_the_primary_is_found_behind_a_silent_host_and_a_standby(server, standby):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = with_hosts(server, silent.getsockname()[1], standby.port, server.port)
        assert ask(f"{url}?connect_timeout=2", "SHOW port") == str(server.port)


def test_with_no_primary_each_host_is_named_with_its_cause(server, standby):
    url = with_hosts(server, down := free_port(), standby.port)
    with pytest.raises(Unreachable) as outage:
        ask(url, "SELECT 1")
    causes = f"127.0.0.1:{down}: Connection refused; 127.0.0.1:{standby.port}: it is read-only."
    assert str(outage.value).endswith(causes)
    for each in (url, standby.url):
        with closing(Postgres(each)) as database:
            assert write_probe.why_no_writes(database) == "read-only"


def test_the_systems_certificates_are_used_when_the_url_says_so(standby, tmp_path, monkeypatch):
    url = f"{standby.url}?sslrootcert=system"
    monkeypatch.setenv("SSL_CERT_FILE", str(write_certificate(tmp_path / "another.pem")))
    with pytest.raises(Unreachable, match="certificate verify failed"):
        ask(url, "SELECT 1")
    monkeypatch.setenv("SSL_CERT_FILE", str(standby.certificate))
    assert ask(url, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    with pytest.raises(Unreachable, match="does not match host name"):
        ask(url.replace("127.0.0.1", "localhost"), "SELECT 1")


def test_options_win_over_our_timeouts_and_leave_the_others(server, monkeypatch):
    shown = """SELECT string_agg(current_setting(name), ' ') FROM unnest(
        '{lock_timeout,work_mem,idle_in_transaction_session_timeout,TimeZone}'::text[]) name"""
    monkeypatch.setenv("PGOPTIONS", "-c lock_timeout=3s -c work_mem=7MB -c TimeZone=Japan")
    assert ask(server.url, shown) == "3s 7MB 5s UTC"
    assert ask(f"{server.url}?options={quote('-c work_mem=9MB')}", shown) == "8s 9MB 5s UTC"
    with pytest.raises(BadInput, match='invalid sslmode value: "always"'):
        ask(f"{server.url}?sslmode=always", "SELECT 1")


@pytest.mark.parametrize("command", ["db migrate", "coordinator", "server"])
def test_a_database_that_is_not_utf8_is_refused(server, orchestrator, command):
    name = f"latin_{command[:2]}"
    ask(server.url, f"CREATE DATABASE {name} ENCODING 'LATIN1' TEMPLATE template0", timeouts=False)
    env = {"ORCHESTRATOR_DATABASE_URL": f"{server.url.rpartition('/')[0]}/{name}"}
    assert "has the encoding LATIN1" in orchestrator(*command.split(), env=env, code=2).err


def test_pgbouncer_works_in_session_mode_and_is_refused_in_the_others(server):
    modes = {mode: f"pool_mode={mode}" for mode in ("session", "transaction", "statement")}
    with pgbouncer(server.url, **modes, tight="pool_mode=session pool_size=1") as urls:
        for url in (urls["session"], f"{urls['tight']}?connect_timeout=2"):
            assert ask(url, "SHOW idle_in_transaction_session_timeout") == "5s"
        for mode in ("transaction", "statement"):
            with pytest.raises(BadInput, match="Set pool_mode = session"):
                ask(urls[mode], "SELECT 1")
        with closing(psycopg2.connect(urls["transaction"])) as other, other.cursor() as cursor:
            cursor.execute("SHOW lock_timeout")
            assert cursor.fetchone() == ("0",), "a setting of ours reached another client"


def test_large_values_arrive_whole_however_they_are_sent(empty_url):
    rng = random.Random(3)

    def row(size):
        text = "".join(rng.choices("a'\\%s€\U0001f600\n", k=size))
        return {"text": text, "data": rng.randbytes(size)}

    batches = [[row(5)]] * 6  # enough for the statement to be prepared
    batches += [[row(900_000)], [row(300_000), row(0)], [row(2000) for _ in range(200)]]
    with closing(Postgres(empty_url, prepare=True)) as database:
        VALUES.create(database.engine)
        for rows in batches:
            for insert in (sa.insert(VALUES), sa.insert(VALUES).returning(sa.null())):
                with database.transaction() as db:
                    db.execute(sa.delete(VALUES))
                    db.execute(insert, rows)
                with database.connect() as db:
                    stored = sorted(map(tuple, db.execute(sa.select(VALUES))))
                    assert stored == sorted((each["text"], each["data"]) for each in rows)


def test_an_upload_outlasts_the_idle_timeout_until_it_stalls(server, empty_url):
    impatient = quote("-c idle_in_transaction_session_timeout=2s")
    with Relay(server.port) as relay:
        database = Postgres(f"{relay.in_place_of(empty_url)}?options={impatient}")
        VALUES.create(database.engine)
        relay.bytes_per_second = 2 * MB

        def upload():
            with database.transaction() as db:
                db.exec_driver_sql("LOCK stored")
                db.execute(sa.insert(VALUES), {"data": bytes(5 * MB)})

        upload()
        stalled = threading.Thread(target=pytest.raises, args=(Unreachable, upload))
        stalled.start()
        uploading = "SELECT 1 FROM pg_stat_activity WHERE query ~ '^SELECT set_config..o'"
        wait_for(lambda: ask(empty_url, uploading), "the first piece")
        relay.silence()
        assert ask(empty_url, "SELECT sum(length(data)) FROM stored") == 5 * MB
    stalled.join()


def test_a_reader_that_stalls_in_a_long_answer_loses_its_locks(server, empty_url):
    ask(empty_url, "CREATE TABLE stored ()")
    impatient = quote("-c tcp_user_timeout=1s")
    database, left = Postgres(f"{empty_url}?options={impatient}"), []
    with closing(database), pytest.raises(Unreachable), database.transaction() as db:
        db.exec_driver_sql("LOCK stored")
        # Sent past the driver, which would read the answer.
        query = f"SELECT repeat('x', {40 * MB})\0".encode()
        with socket.fromfd(db.connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as raw:
            raw.sendall(b"Q" + (len(query) + 4).to_bytes(4) + query)
        left.append(ask(empty_url, "SELECT count(*) FROM stored"))
    assert left == [0]
