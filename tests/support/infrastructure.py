"""What companies put around Postgres and Redis: PgBouncer, replicas and sentinels, on loopback."""

import shutil
import signal
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import redis
from support.command import wait_for
from support.ports import free_port

from orchestrator.standalone.accounts import unprivileged
from orchestrator.standalone.child_process import ChildProcess, StopPolicy
from orchestrator.standalone.servers import programs
from orchestrator.standalone.servers.base import SERVER_ENVIRONMENT

MASTER_NAME = "jobs"
SENTINEL_PASSWORD = "for+sentinels"


@contextmanager
def _serving(name, command, configuration):
    """`command` makes the arguments from the configuration's path. Yields the process."""
    port = free_port()
    with tempfile.TemporaryDirectory() as place:
        folder, account = Path(place), unprivileged("nobody")
        (file := folder / "server.conf").write_text(configuration(folder, port))
        if account:
            account.take_over(folder)
        child = ChildProcess(
            name,
            command(file),
            logs=folder,
            environment=SERVER_ENVIRONMENT,
            stopping=StopPolicy(ask=signal.SIGKILL),
            account=account,
        )
        child.port = port
        try:
            child.wait_until(lambda: child.listens_on(port), 60)
            yield child
        finally:
            child.stop()


@contextmanager
def pgbouncer(postgres_url, **databases):
    """Yields a URL for each of `databases`, whose values are PgBouncer's own options for it."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    assert program, "install pgbouncer"
    target = urlsplit(postgres_url)

    def configuration(folder, port):
        (folder / "users").write_text(f'"{target.username}" "{target.password}"\n')
        place = f"host=127.0.0.1 port={target.port} dbname={target.path[1:]}"
        lines = [f"{name} = {place} {options}" for name, options in databases.items()]
        lines += ["[pgbouncer]", "listen_addr = 127.0.0.1", f"listen_port = {port}"]
        lines += ["unix_socket_dir =", "auth_type = scram-sha-256", f"auth_file = {folder}/users"]
        return "\n".join(["[databases]", *lines, ""])

    with _serving("pgbouncer", lambda file: [program, file], configuration) as child:
        start = f"postgresql://{target.username}:{target.password}@127.0.0.1:{child.port}"
        yield {name: f"{start}/{name}" for name in databases}


def redis_server(*lines, flags=()):
    def configuration(folder, port):
        return "\n".join(["bind 127.0.0.1", f"port {port}", f"dir {folder}", *lines, ""])

    return _serving("redis", lambda file: [programs.redis_server(), file, *flags], configuration)


class Sentinels:
    """A master, its replica and a sentinel. `lines` go into the configuration of the first two."""

    def __init__(self, *lines):
        self._lines = ('save ""', "repl-diskless-sync-delay 0", *lines)
        self._lines += ("requirepass admin", "masterauth admin")

    def __enter__(self):
        with ExitStack() as stack:
            self.master = stack.enter_context(redis_server(*self._lines))
            follows = f"replicaof 127.0.0.1 {self.master.port}"
            self.replica = stack.enter_context(redis_server(*self._lines, follows))
            replica = self.admin(self.replica)
            wait_for(lambda: replica.info("replication")["master_link_status"] == "up", "a replica")
            watching = redis_server(
                f"requirepass {SENTINEL_PASSWORD}",
                f"sentinel monitor {MASTER_NAME} 127.0.0.1 {self.master.port} 1",
                f"sentinel auth-pass {MASTER_NAME} admin",
                f"sentinel down-after-milliseconds {MASTER_NAME} 2000",
                f"sentinel failover-timeout {MASTER_NAME} 5000",
                flags=["--sentinel"],
            )
            self.sentinel = stack.enter_context(watching)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def admin(self, server, db=0):
        return redis.Redis("127.0.0.1", server.port, db, "admin", socket_timeout=10)

    def url(self, login, db):
        """Its first sentinel is down."""
        ports = (free_port(), self.sentinel.port)
        urls = ";".join(f"sentinel://{login}@127.0.0.1:{port}" for port in ports)
        return f"{urls}/{db}?master_name={MASTER_NAME}&sentinel_password={SENTINEL_PASSWORD}"
