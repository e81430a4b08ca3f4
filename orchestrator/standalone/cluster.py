"""Starts, watches and stops the whole cluster of `up`, in one home folder."""

import json
import math
import os
import secrets
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Self

from orchestrator.config import home_folder, settings
from orchestrator.core.errors import Conflict, Unreachable
from orchestrator.standalone.child_process import ChildProcess, StopPolicy, kill_leftover
from orchestrator.standalone.files import lock, read_or_create_secret, write_private
from orchestrator.standalone.ports import LOOPBACK, bind_error
from orchestrator.standalone.restarts import Report, RestartingService
from orchestrator.standalone.servers.base import StandaloneServer
from orchestrator.standalone.servers.flower import StandaloneFlower
from orchestrator.standalone.servers.postgres import StandalonePostgres
from orchestrator.standalone.servers.redis import StandaloneRedis
from orchestrator.standalone.subcommands import Subcommands

_DRAIN = StopPolicy(ask=signal.SIGTERM, seconds=math.inf, insist=signal.SIGQUIT)
# After a crash, the last coordinator's lease has to run out first.
_READY_SECONDS = 120
_READY_POLL_SECONDS = 0.05
_BRIEF_SECONDS = 3.0


class StandaloneCluster:
    """The servers and services of `up`. Entering it returns once they can take work."""

    def __init__(self, home: Path, port: int, slots: int | None, report: Report) -> None:
        self.url = f"http://{LOOPBACK}:{port}"
        self.logs = home / "logs"
        self.token_file = home / "admin-token"
        self._worker_token_file = home / "worker-token"
        self.postgres = StandalonePostgres(home / "postgres", logs=self.logs)
        self.redis = StandaloneRedis(home / "redis", logs=self.logs)
        self._home = home
        self._port = port
        self._slots = slots
        self._report = report
        self._commands = Subcommands(self.logs, {settings.HOME: str(home)})
        self._services: list[RestartingService] = []
        self._stopping = ExitStack()
        self._patience = _BRIEF_SECONDS

    def __enter__(self) -> Self:
        try:
            self._lock_home()
            self._start_stores()
            self._start_services()
        except BaseException:
            self._stopping.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.close()

    def start_flower(self) -> StandaloneFlower:
        """Start Flower. It is a step of its own, so that no work has to wait for it."""
        flower = StandaloneFlower(self._home / "flower", self._commands)
        self._start_server(flower)
        return flower

    def client(self) -> Subcommands:
        """Return a way to run client commands against this cluster, as its admin."""
        return self._commands.given({settings.URL: self.url, settings.TOKEN: self._token()})

    def poll(self) -> None:
        """Restart whatever has died."""
        for service in self._services:
            service.poll(time.monotonic())

    def give_tasks(self, seconds: float) -> None:
        """Set how long running tasks may go on once the cluster is stopping, also if it is now."""
        self._patience = seconds

    def _lock_home(self) -> None:
        refusal = (
            f"`orchestrator up` is already running in {self._home}. "
            f"For a second cluster, set {settings.HOME} to another folder."
        )
        self._stopping.enter_context(lock(self._home / "up.lock", refusal))
        self.logs.mkdir(mode=0o700, exist_ok=True)
        if os.geteuid() == 0 and self.logs.stat().st_uid != 0:
            # Root would leave files behind that their owner could no longer use.
            raise Conflict(f"The cluster in {self._home} is another user's. Run `up` as that user.")
        self._address_file.unlink(missing_ok=True)
        for name in ("worker", "coordinator", "server", "flower"):
            kill_leftover(name, self.logs)
        if error := bind_error(self._port):
            raise Conflict(
                f"Cannot listen on port {self._port}: {error.strerror}. Choose another with --port."
            )

    def _start_stores(self) -> None:
        self._start_server(self.postgres)
        self._start_server(self.redis)
        key = read_or_create_secret(
            self._home / "secret-key", partial(self._commands.output_of, "keygen")
        )
        self._commands = self._commands.given(
            {
                settings.DATABASE_URL: self.postgres.url,
                settings.BROKER_URL: self.redis.url,
                settings.SECRET_KEY: key,
                settings.PUBLIC_URL: self.url,
            }
        )
        self._commands.start("db", "migrate").finish()

    def _start_services(self) -> None:
        start = self._commands.start
        slots = ("--slots", str(self._slots)) if self._slots else ()
        self._start_service(partial(start, "coordinator"))
        server = self._start_service(
            partial(start, "server", "--host", LOOPBACK, "--port", str(self._port))
        )
        worker = self._start_service(partial(self._start_worker, *slots), can_drain=True)
        token = self._token()
        server.child.wait_until(lambda: server.child.listens_on(self._port), _READY_SECONDS)
        if self._is_refused(self._worker_token()):
            worker.restart()
        self._wait_until_healthy(server.child)
        if self._is_refused(token):
            self.token_file.unlink()
        self._stopping.callback(self._address_file.unlink, missing_ok=True)
        address = {"url": self.url, "token": self._token(), "database_url": self.postgres.url}
        write_private(self._address_file, json.dumps(address))

    def _start_worker(self, *options: str) -> ChildProcess:
        if self._is_refused(self._worker_token()):
            self._worker_token_file.unlink()
        commands = self._commands.without(settings.DATABASE_URL, settings.SECRET_KEY)
        commands = commands.given({settings.URL: self.url, settings.TOKEN: self._worker_token()})
        return commands.start("worker", *options, stopping=_DRAIN)

    @property
    def _address_file(self) -> Path:
        return self._home / home_folder.CLUSTER_FILE

    def _token(self) -> str:
        # The team is always the same, because it owns the bundles.
        return self._kept_token(self.token_file, "local", "--role=admin", "--team=local")

    def _worker_token(self) -> str:
        return self._kept_token(self._worker_token_file, "worker", "--role=worker")

    def _kept_token(self, file: Path, stem: str, *options: str) -> str:
        name = f"{stem}-{secrets.token_hex(3)}"  # a lost token still holds its name
        create = ("tokens", "create", name, *options, "--expires=never")
        return read_or_create_secret(file, partial(self._commands.output_of, *create))

    def _start_service(
        self, launch: Callable[[], ChildProcess], *, can_drain: bool = False
    ) -> RestartingService:
        """Start a service, and keep it running.

        Services stop in the reverse of the order in which they start.
        """
        service = RestartingService(launch, self._report, can_drain=can_drain)
        self._services.append(service)
        self._stopping.callback(self._stop_service, service)
        return service

    def _stop_service(self, service: RestartingService) -> None:
        asked_at = time.monotonic()
        service.child.stop(hurry=lambda: time.monotonic() - asked_at >= self._patience)

    def _start_server(self, server: StandaloneServer) -> None:
        self._stopping.enter_context(server)
        self._services.append(
            RestartingService(partial(_restart, server, server.port), self._report)
        )

    def _wait_until_healthy(self, server: ChildProcess) -> None:
        deadline = time.monotonic() + _READY_SECONDS
        health = "the server does not answer"
        while time.monotonic() < deadline:
            for service in self._services:
                if service.child.exit_code is not None:
                    raise service.child.failure("could not start")
            if server.listens_on(self._port):
                status, health = self._get("/health", {})
                if status == HTTPStatus.OK and _can_take_work(json.loads(health)):
                    return
            time.sleep(_READY_POLL_SECONDS)
        raise Unreachable(f"The cluster did not get ready: {health}. Its logs are in {self.logs}")

    def _is_refused(self, token: str) -> bool:
        status, _ = self._get("/api/v1/dags", {"Authorization": f"Bearer {token}"})
        return status == HTTPStatus.UNAUTHORIZED

    def _get(self, path: str, headers: Mapping[str, str]) -> tuple[int | None, str]:
        try:
            with closing(HTTPConnection(LOOPBACK, self._port, timeout=10)) as connection:
                connection.request("GET", path, headers=headers)
                response = connection.getresponse()
                return response.status, response.read().decode()
        except (OSError, HTTPException) as error:
            return None, str(error)


def _can_take_work(health: Mapping[str, str]) -> bool:
    """Whether the answer of /health is good enough.

    A worker that is unwell for one bundle must not keep the cluster from starting.
    """
    return all(state == "ok" or state.endswith("unwell") for state in health.values())


def _restart(server: StandaloneServer, port: int) -> ChildProcess:
    server.start()
    if server.port != port:
        raise Unreachable(f"Another program took {server.name}'s port, {port}. Run `up` again.")
    assert server.child
    return server.child
