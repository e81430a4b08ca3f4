"""Opening a session on the right Postgres server, and refusing one that cannot serve us.

libpq leaves the timeout for each host to callers that wait for themselves, as we do. So we go
through the hosts, and their addresses, ourselves.
"""

import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, suppress

import psycopg2
from psycopg2 import extensions

from orchestrator.core.errors import BadInput
from orchestrator.store.db.pipelining import Connection, NoAnswer
from orchestrator.store.db.postgres_url import Host, PostgresUrl

_KEEPALIVE = {
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
_FACTS = """
    SELECT pg_backend_pid(), current_setting('server_encoding'),
        current_setting('transaction_read_only') = 'on'
"""
# By a statement, since PgBouncer refuses settings at start-up. What `options` or PGOPTIONS has set
# stays, and a setting that this version of Postgres lacks is passed over.
_APPLY_SETTINGS = """
    SELECT set_config('TimeZone', 'UTC', false) UNION ALL
    SELECT set_config(name, wanted, false)
    FROM unnest(%s::text[], %s::text[]) AS ours (name, wanted) JOIN pg_settings USING (name)
    WHERE source != 'client'
"""
_BAD_PARAMETER = re.compile(r'invalid "?\w+"? value|unsupported startup parameter')
_POOLER_ROUNDS = 8


class NoPrimary(psycopg2.OperationalError):
    """A server answered, but none takes writes."""


class Connector:
    """Makes the connections of one pool."""

    def __init__(
        self,
        url: PostgresUrl,
        kind: type[Connection],
        settings: Mapping[str, str],
        silence_seconds: float | None,
    ) -> None:
        self._url, self._kind = url, kind
        self._settings, self._silence_seconds = settings, silence_seconds
        self._last_host: Host | None = None  # which is tried first

    def connect(self) -> Connection:
        """Connect to the first host that will do.

        An unsuitable server is BadInput at the start, and later an outage that callers wait out.
        """
        failures: dict[Host, psycopg2.Error] = {}
        for host in self._candidates():
            try:
                connection = self._open_session(host)
            except psycopg2.Error as error:
                failures[host._replace(hostaddr="") if host.host else host] = error
                if self._last_host is None and _BAD_PARAMETER.search(str(error)):
                    raise BadInput(
                        f"The database URL, or a PG… variable, cannot be used: {cause_of(error)}."
                    ) from None
            except BadInput as error:
                if self._last_host is None:
                    raise
                failures[host] = psycopg2.OperationalError(str(error))
            else:
                self._last_host = host
                return connection
        is_read_only = any(isinstance(error, NoPrimary) for error in failures.values())
        causes = (
            f"{host}: " * (len(failures) > 1) + cause_of(error) for host, error in failures.items()
        )
        raise (NoPrimary if is_read_only else psycopg2.OperationalError)("; ".join(causes))

    def _candidates(self) -> Iterator[Host]:
        """Yield each address of each host. The last good one leads, while its name has it."""
        last = self._last_host or Host()
        for host in sorted(self._url.hosts, key=lambda each: each[:2] != last[:2]):
            yield from sorted(_addresses_of(host), key=lambda each: each != last)

    def _open(self, host: Host) -> Connection:
        place = {name: value for name, value in host._asdict().items() if value}
        dsn = extensions.make_dsn(**(_KEEPALIVE | self._url.parameters | place))
        connection = self._kind(dsn, self._url.connect_seconds)
        connection.autocommit = True
        return connection

    def _open_session(self, host: Host) -> Connection:
        with ExitStack() as on_failure:
            connection = on_failure.enter_context(closing(self._open(host)))
            cursor = connection.cursor()
            cursor.execute(_FACTS)
            ((pid, encoding, is_read_only),) = cursor.fetchall()
            if is_read_only and self._url.needs_primary:
                raise NoPrimary("it is read-only")
            if encoding != "UTF8":
                raise BadInput(
                    f"The database at {self._url} has the encoding {encoding}, and must have UTF8. "
                    "Make one with `createdb --encoding UTF8 --template template0`."
                )
            # A pooler makes up the process id that it announces.
            if pid != connection.get_backend_pid() and self._shares_backends(host, connection, pid):
                raise BadInput(
                    f"{host} is a pooler, such as PgBouncer, in transaction or statement mode. "
                    "Set pool_mode = session for this database, or connect to Postgres directly."
                )
            cursor.execute(_APPLY_SETTINGS, (list(self._settings), list(self._settings.values())))
            connection.silence_seconds = self._silence_seconds
            on_failure.pop_all()
        return connection

    def _shares_backends(self, host: Host, connection: Connection, pid: int) -> bool:
        """Whether a pooler lends this connection's backend to a second one, or swaps it."""
        # If the second is kept waiting, the pool is full, and our idle backend is ours alone.
        with closing(self._open(host)) as second, suppress(NoAnswer):
            other = _backend_of(second)
            return other == pid or any(
                (_backend_of(connection), _backend_of(second)) != (pid, other)
                for _ in range(_POOLER_ROUNDS)
            )
        return _backend_of(connection) != pid


def cause_of(error: BaseException) -> str:
    """Return the gist of a driver's error, less the address that libpq puts before it."""
    line = str(error).strip().partition("\n")[0]
    return re.sub(r"^connection to server .*? failed: ", "", line).rstrip(".")


def _backend_of(connection: Connection) -> int:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return int(cursor.fetchall()[0][0])


def _addresses_of(host: Host) -> list[Host]:
    if host.hostaddr or not host.host or host.host.startswith(("/", "@")):
        return [host]
    try:
        found = socket.getaddrinfo(host.host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return [host]  # libpq says what is wrong with the name
    return [host._replace(hostaddr=each) for each in dict.fromkeys(str(f[4][0]) for f in found)]
