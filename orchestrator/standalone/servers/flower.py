"""Flower for a private cluster, with a password and a port of its own."""

from pathlib import Path

from orchestrator.config import settings
from orchestrator.standalone.child_process import ChildProcess
from orchestrator.standalone.ports import LOOPBACK
from orchestrator.standalone.servers.base import StandaloneServer
from orchestrator.standalone.subcommands import Subcommands

_USUAL_PORT = 5555


class StandaloneFlower(StandaloneServer):
    """Runs `orchestrator flower`, on Flower's usual port if that is free."""

    name = "flower"
    user = "admin"

    def __init__(self, folder: Path, commands: Subcommands) -> None:
        super().__init__(folder, logs=commands.logs)
        self._commands = commands
        self._last_port = _USUAL_PORT

    @property
    def url(self) -> str:
        return f"http://{self.user}:{self._password}@{LOOPBACK}:{self.port}"

    def _preferred_port(self) -> int:
        return self._last_port

    def _launch(self, port: int) -> ChildProcess:
        self._last_port = port
        # It asks the server who may come in, and needs none of these.
        unneeded = (settings.DATABASE_URL, settings.SECRET_KEY, settings.OIDC_CLIENT_SECRET)
        commands = self._commands.without(*unneeded).given(
            {
                settings.FLOWER_AUTH: f"{self.user}:{self._password}",
                settings.URL: self._commands.values.get(settings.PUBLIC_URL, ""),
            }
        )
        return commands.start("flower", "--host", LOOPBACK, "--port", str(port))

    def _is_ready(self, child: ChildProcess, port: int) -> bool:
        return child.listens_on(port)
