"""A private Postgres from the system's programs."""

import shutil
import signal
from collections.abc import Mapping
from pathlib import Path

import psutil

from orchestrator.standalone.accounts import FolderAccess, folder_access, unprivileged
from orchestrator.standalone.child_process import ChildProcess, StopPolicy, kill, kill_leftover
from orchestrator.standalone.files import write_private
from orchestrator.standalone.ports import LOOPBACK
from orchestrator.standalone.servers import programs
from orchestrator.standalone.servers.base import SERVER_ENVIRONMENT, StandaloneServer

_USER = "orchestrator"
_FAST_SHUTDOWN = StopPolicy(ask=signal.SIGINT, seconds=20, insist=signal.SIGQUIT)
_INITDB_OPTIONS = (f"--username={_USER}", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C")


class StandalonePostgres(StandaloneServer):
    """A Postgres that keeps its data in `folder`. `settings` are those of postgresql.conf."""

    name = "postgres"

    def __init__(
        self,
        folder: Path,
        settings: Mapping[str, object] | None = None,
        *,
        logs: Path | None = None,
    ) -> None:
        super().__init__(folder, logs=logs)
        self._settings = settings or {}
        self._data = self.folder / "data"
        self._pid_file = self._data / "postmaster.pid"
        self._account = unprivileged("postgres", "_postgres")

    @property
    def url(self) -> str:
        return f"postgresql://{_USER}:{self._password}@{LOOPBACK}:{self.port}/postgres"

    def _prepare(self) -> None:
        version = self._data / "PG_VERSION"
        major = version.read_text().strip() if version.exists() else None
        self._programs = programs.postgres_folder(major)
        if not self._data.exists():
            self._make_data()
        elif self._pid_file.exists():
            self._clear_crash()

    def _make_data(self) -> None:
        """Run initdb in a draft folder, so that `data` is either whole or absent."""
        draft = self.folder / "draft"
        kill_leftover("initdb", self._logs)
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        write_private(draft / "password", self._password)
        with folder_access(draft, self._account) as access:
            places = [f"--pgdata={access.path}/data", f"--pwfile={access.path}/password"]
            self._run("initdb", [*places, *_INITDB_OPTIONS], access, StopPolicy()).finish()
        (draft / "data").rename(self._data)
        shutil.rmtree(draft)

    def _clear_crash(self) -> None:
        """Remove what a server that crashed has left.

        Backends can outlive a killed server, and its pid can pass to another program.
        """
        kill([process for process in psutil.process_iter() if self._is_backend(process)])
        self._pid_file.unlink(missing_ok=True)

    def _is_backend(self, process: psutil.Process) -> bool:
        try:
            return process.name() == "postgres" and process.cwd() == str(self._data)
        except psutil.Error:
            return False

    def _launch(self, port: int) -> ChildProcess:
        settings = {
            "listen_addresses": LOOPBACK,
            "port": port,
            "unix_socket_directories": "",
            # Some systems' default writes the log into the data folder instead.
            "logging_collector": "off",
            **self._settings,
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        with folder_access(self._data, self._account) as access:
            return self._run("postgres", ["-D", str(access.path), *options], access, _FAST_SHUTDOWN)

    def _run(
        self, program: str, options: list[str], access: FolderAccess, stopping: StopPolicy
    ) -> ChildProcess:
        return ChildProcess(
            program,
            [self._programs / program, *options],
            logs=self._logs,
            environment=SERVER_ENVIRONMENT,
            stopping=stopping,
            account=self._account,
            descriptors=access.descriptors,
        )

    def _is_ready(self, child: ChildProcess, port: int) -> bool:
        try:
            return self._pid_file.read_bytes().rstrip().endswith(b"\nready")
        except FileNotFoundError:
            return False
