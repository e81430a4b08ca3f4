"""A private Redis from the system's programs."""

from orchestrator.standalone.accounts import unprivileged
from orchestrator.standalone.child_process import ChildProcess, StopPolicy
from orchestrator.standalone.ports import LOOPBACK
from orchestrator.standalone.servers import programs
from orchestrator.standalone.servers.base import SERVER_ENVIRONMENT, StandaloneServer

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


class StandaloneRedis(StandaloneServer):
    """A Redis that keeps its password and port in `folder`, and its data nowhere."""

    name = "redis"

    @property
    def url(self) -> str:
        return f"redis://:{self._password}@{LOOPBACK}:{self.port}/0"

    def _prepare(self) -> None:
        self._program = programs.redis_server()

    def _launch(self, port: int) -> ChildProcess:
        configuration = _CONFIGURATION.format(host=LOOPBACK, port=port, password=self._password)
        return ChildProcess(
            self.name,
            [self._program, "-"],
            logs=self._logs,
            environment=SERVER_ENVIRONMENT,
            stopping=StopPolicy(),
            account=unprivileged("redis", "valkey"),
            stdin=configuration.encode(),
        )

    def _is_ready(self, child: ChildProcess, port: int) -> bool:
        return "Ready to accept connections" in child.output()
