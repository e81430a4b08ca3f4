import signal
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import psutil
import psycopg2
import pytest
import redis
from support.command import wait_for
from support.faults import signal_all

from orchestrator.core.errors import Conflict, OrchestratorError
from orchestrator.standalone.servers import programs
from orchestrator.standalone.servers.postgres import StandalonePostgres
from orchestrator.standalone.servers.redis import StandaloneRedis

both_servers = pytest.mark.parametrize("kind", [StandalonePostgres, StandaloneRedis])

REFUSALS = (psycopg2.OperationalError, redis.AuthenticationError)

STARTER = """
import sys, time, pathlib
from orchestrator.standalone.servers.postgres import StandalonePostgres
from orchestrator.standalone.servers.redis import StandaloneRedis
server = globals()[sys.argv[1]](pathlib.Path(sys.argv[2]))
server.start()
print(server.pid, flush=True)
time.sleep(300)
"""


def sql(url, statement):
    with closing(psycopg2.connect(url)) as connection, connection, connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None


def answers(url):
    if url.startswith("redis"):
        with redis.from_url(url) as client:
            return client.ping()
    return sql(url, "select 1") == [(1,)]


def family(pid):
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def all_gone(processes):
    def is_gone(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))


@pytest.fixture
def started_elsewhere(tmp_path):
    """Starts a server from another process; gives that process and the server's own."""
    starters = []

    def start(kind):
        command = [sys.executable, "-c", STARTER, kind.__name__, tmp_path]
        starters.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        return starters[-1], family(int(starters[-1].stdout.readline()))

    yield start
    for starter in starters:
        starter.kill()
        starter.communicate()


def test_postgres_keeps_its_data_and_address_in_a_closed_home_with_an_awkward_path(tmp_path):
    home = tmp_path / "home"
    home.mkdir(mode=0o700)
    folder = home / ("it's a lông path " * 12) / "postgres"
    with StandalonePostgres(folder) as first:
        sql(first.url, "create table kept as select 'grüß 世界' as word")
        url = first.url
    with StandalonePostgres(folder) as second:
        assert second.url == url
        assert sql(url, "select word, length(word) from kept") == [("grüß 世界", 7)]
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert (folder / "data" / "PG_VERSION").exists()


def test_postgres_is_durable_and_utf8_whatever_the_environment_and_takes_settings(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("LC_ALL", "xx_XX.ISO-8859-1")
    monkeypatch.setenv("PGDATA", str(tmp_path / "elsewhere"))
    expected = {
        "fsync": "on",
        "synchronous_commit": "on",
        "server_encoding": "UTF8",
        "max_connections": "37",
    }
    with StandalonePostgres(tmp_path, {"max_connections": 37}) as server:
        assert {name: sql(server.url, f"show {name}")[0][0] for name in expected} == expected


def test_redis_keeps_its_address_but_no_data(tmp_path):
    with StandaloneRedis(tmp_path) as server, redis.from_url(server.url) as client:
        client.set("key", "value")
        url = server.url
    with server, redis.from_url(url) as client:
        assert client.get("key") is None


@both_servers
def test_another_local_user_has_no_way_in(kind, tmp_path):
    with kind(tmp_path / "server") as server:
        password = urlsplit(server.url).password
        for guess in ("", "wrong"):
            with pytest.raises(REFUSALS, match=r"(?i)password|auth"):
                answers(server.url.replace(password, guess))
        process = psutil.Process(server.pid)
        assert process.uids().effective != 0
        assert password not in " ".join(process.cmdline())
        for path in (server.folder, *server.folder.iterdir()):
            assert path.stat().st_mode & 0o077 == 0, path


def test_the_servers_listen_on_loopback_only_and_on_no_unix_socket(tmp_path):
    with StandalonePostgres(tmp_path / "p") as postgres, StandaloneRedis(tmp_path / "r") as broker:
        assert sql(postgres.url, "show listen_addresses") == [("127.0.0.1",)]
        assert sql(postgres.url, "show unix_socket_directories") == [("",)]
        methods = sql(postgres.url, "select distinct auth_method from pg_hba_file_rules")
        assert methods == [("scram-sha-256",)]
        with redis.from_url(broker.url) as client:
            assert client.config_get("bind") == {"bind": "127.0.0.1"}
            assert client.config_get("unixsocket") == {"unixsocket": ""}


@both_servers
def test_a_server_moves_when_its_port_was_taken(kind, tmp_path):
    with kind(tmp_path) as server:
        old_port = server.port
    with socket.create_server(("127.0.0.1", old_port)), server:
        assert server.port != old_port
        assert answers(server.url)


@both_servers
def test_a_folder_in_use_is_refused_and_its_server_left_alone(kind, tmp_path):
    with kind(tmp_path) as server:
        with pytest.raises(Conflict, match="is using"):
            kind(tmp_path).start()
        assert answers(server.url)


@both_servers
def test_a_killed_server_starts_again_and_a_frozen_one_stops(kind, tmp_path):
    with kind(tmp_path) as server:
        url, first = server.url, family(server.pid)
        signal_all(first, signal.SIGSTOP)
        first[0].kill()
        wait_for(lambda: server.child.exit_code is not None)
        server.start()
        assert answers(url)
        second = family(server.pid)
        second[0].suspend()
    assert all_gone(first + second)


@both_servers
def test_a_server_does_not_outlive_a_starter_that_is_killed(kind, started_elsewhere):
    starter, server = started_elsewhere(kind)
    everything = family(starter.pid)
    starter.kill()
    assert server[0] in everything
    wait_for(lambda: all_gone(everything))


@both_servers
def test_a_server_left_by_a_killed_starter_and_watchdog_is_replaced(
    kind, started_elsewhere, tmp_path
):
    starter, leftover = started_elsewhere(kind)
    signal_all(set(psutil.Process(starter.pid).children()) - set(leftover), signal.SIGKILL)
    starter.kill()
    starter.wait()
    with kind(tmp_path) as server:
        assert answers(server.url)
        assert all_gone(leftover)


def test_a_server_outlives_the_thread_that_started_it(tmp_path):
    server = StandaloneRedis(tmp_path)
    with ThreadPoolExecutor() as pool:
        pool.submit(server.start).result()
    first = server.pid
    with server:
        assert answers(server.url) and server.pid == first


def test_postgres_recovers_from_a_first_start_that_was_cut_off(tmp_path):
    command = [sys.executable, "-c", STARTER, "StandalonePostgres", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as starter:
        wait_for(lambda: any(tmp_path.glob("*/data/global")) or (tmp_path / "data").exists())
        starter.send_signal(signal.SIGKILL)
    with StandalonePostgres(tmp_path) as server:
        assert answers(server.url)


def test_a_bad_setting_is_reported_with_what_postgres_said(tmp_path):
    with pytest.raises(OrchestratorError, match=r"(?s)could not start.*no_such_setting"):
        StandalonePostgres(tmp_path, {"no_such_setting": 1}).start()


@pytest.mark.parametrize(
    ("manager", "command"),
    [
        ("apt-get", "apt-get install redis-server"),
        ("dnf", "dnf install redis"),
        ("brew", "brew install redis"),
    ],
)
def test_a_missing_program_comes_with_this_systems_install_command(
    manager, command, tmp_path, monkeypatch
):
    (tmp_path / manager).touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(OrchestratorError, match=f"Redis is not installed.*{command}$"):
        StandaloneRedis(tmp_path / "redis").start()
    assert command.split()[-1] in programs.missing_packages()


def test_data_from_a_postgres_that_is_not_installed_is_left_untouched(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "PG_VERSION").write_text("10\n")
    with pytest.raises(OrchestratorError, match=r"made by Postgres 10.* install .*10"):
        StandalonePostgres(tmp_path).start()
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["PG_VERSION"]
