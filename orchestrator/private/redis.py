"""A private Redis from the system's programs."""

from orchestrator.private import programs
from orchestrator.private.accounts import unprivileged
from orchestrator.private.child import Child, Stopping
from orchestrator.private.ports import LOOPBACK
from orchestrator.private.server import SERVER_ENVIRONMENT, PrivateServer

# Redis would load a dump.rdb that it finds in its folder even with saving off, hence the name.
_CONFIGURATION = """
bind {host}
port {port}
requirepass {password}
save ""
appendonly no
dir /
dbfilename never-written.rdb
"""


class PrivateRedis(PrivateServer):
    """Keeps its password and port in `folder`, and its data nowhere."""

    name = "redis"

    @property
    def url(self) -> str:
        return f"redis://:{self._password}@{LOOPBACK}:{self.port}/0"

    def _prepare(self) -> None:
        self._program = programs.redis_server()

    def _launch(self, port: int) -> Child:
        configuration = _CONFIGURATION.format(host=LOOPBACK, port=port, password=self._password)
        return Child(
            self.name,
            [self._program, "-"],
            logs=self._logs,
            environment=SERVER_ENVIRONMENT,
            stopping=Stopping(),
            account=unprivileged("redis", "valkey"),
            stdin=configuration.encode(),
        )

    def _is_ready(self, child: Child, port: int) -> bool:
        return "Ready to accept connections" in child.output()
