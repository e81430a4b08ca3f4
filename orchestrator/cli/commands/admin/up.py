"""`orchestrator up`: a whole private cluster in the foreground."""

import math
import signal
import time
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import click

from orchestrator.cli import bundle_files, options
from orchestrator.cli.api_client import Client
from orchestrator.cli.commands.admin.access import login_link
from orchestrator.config import home_folder, settings
from orchestrator.core.errors import OrchestratorError
from orchestrator.standalone.cluster import StandaloneCluster
from orchestrator.standalone.dag_watcher import DagWatcher
from orchestrator.standalone.ports import LOOPBACK
from orchestrator.standalone.servers.flower import StandaloneFlower
from orchestrator.web.pages import flower_link

_TICK_SECONDS = 0.1


@click.command(
    help="Run a whole private cluster until Ctrl-C.\n\n"
    f"It keeps its data in {settings.HOME} (default {settings.HOME.default}), "
    "where the client commands find it."
)
@click.option(
    "--dags",
    type=options.EXISTING,
    metavar="DIR",
    help="Submit this folder now, and again whenever a file in it is saved.",
)
@click.option("--include", multiple=True, metavar="PATTERN", help="As for `submit`.")
@click.option("--keep-going", is_flag=True, help="As for `submit`.")
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    default=8080,
    show_default=True,
    metavar="N",
    help="Port of the UI and the API.",
)
@click.option(
    "--slots", type=click.IntRange(min=1), metavar="N", help="Tasks at once, as for `worker`."
)
def up(
    dags: Path | None, include: tuple[str, ...], keep_going: bool, port: int, slots: int | None
) -> None:
    home = home_folder.ensure().resolve()
    cluster = StandaloneCluster(home, port, slots, _say)
    with suppress(KeyboardInterrupt), ExitStack() as running:
        signals = _StopSignals(cluster)
        running.enter_context(cluster)
        watcher = None
        if dags:
            flags = [f"--include={pattern}" for pattern in include] + ["--keep-going"] * keep_going
            watcher = DagWatcher(
                dags, flags, partial(_files_in, dags, include), cluster.client(), _say
            )
            running.enter_context(closing(watcher))
        flower = cluster.start_flower()
        (home / flower_link.ADDRESS_FILE).write_text(f"http://{LOOPBACK}:{flower.port}")
        running.callback((home / flower_link.ADDRESS_FILE).unlink, missing_ok=True)
        _show_addresses(cluster, flower)
        _serve(cluster, watcher, signals)
    _say("Stopped.")


class _StopSignals:
    """Handles the signals that stop `up`.

    The first signal interrupts whatever is going on. Later ones only hurry the stop.
    """

    def __init__(self, cluster: StandaloneCluster) -> None:
        self.received: int | None = None
        self._cluster = cluster
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT):
            signal.signal(number, self._handle)
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, self._handle)

    def _handle(self, number: int, _: object) -> None:
        if self.received:
            self._cluster.give_tasks(0)
            return
        self.received = number
        if number == signal.SIGINT:  # only a person can decide when it has been long enough
            self._cluster.give_tasks(math.inf)
        raise KeyboardInterrupt


def _serve(cluster: StandaloneCluster, watcher: DagWatcher | None, signals: _StopSignals) -> None:
    announced = False
    with suppress(KeyboardInterrupt):
        while not signals.received:
            cluster.poll()
            if watcher:
                watcher.poll(time.monotonic())
            if not announced and not (watcher and watcher.is_submitting):
                _say("Ready. Ctrl-C stops the cluster.")
                announced = True
            time.sleep(_TICK_SECONDS)
    if not (running := _running_tasks(cluster)):
        _say("Stopping.")
    elif signals.received == signal.SIGINT:
        _say(f"Stopping once these tasks have ended. Ctrl-C again ends them now.{running}")
    else:
        _say(f"Stopping. These tasks get a few seconds more.{running}")


def _running_tasks(cluster: StandaloneCluster) -> str:
    """List them, each on a line of its own."""
    from orchestrator.store.db.postgres import Postgres
    from orchestrator.store.runs import claimed_tasks

    database = Postgres(cluster.postgres.url)
    with suppress(OrchestratorError), closing(database), database.connect() as db:
        return "".join(f"\n  {each}" for each in claimed_tasks.names(db))
    return ""


def _show_addresses(cluster: StandaloneCluster, flower: StandaloneFlower) -> None:
    login = f"the UI's login; or user {flower.user}, password in {flower.password_file}"
    if settings.OIDC_ISSUER.is_set():
        login = "for admins, by the UI's login"
    _say(f"UI and API  {cluster.url}  (token in {cluster.token_file})")
    _say(f"Flower      http://{LOOPBACK}:{flower.port}  ({login})")
    _say(f"Postgres    {LOOPBACK}:{cluster.postgres.port}")
    _say(f"Redis       {LOOPBACK}:{cluster.redis.port}")
    _say(f"Logs        {cluster.logs}")
    _say(f"Log in      {_login_link(cluster)}")


def _login_link(cluster: StandaloneCluster) -> str:
    try:
        return login_link(Client((cluster.url, cluster.token_file.read_text().strip())))
    except OrchestratorError:
        return "with the link that `orchestrator ui` prints"


def _files_in(path: Path, include: tuple[str, ...]) -> list[Path]:
    return bundle_files.choose(path, None, include)[0].files


def _say(line: str) -> None:
    # The terminal or the pipe may be gone, and the cluster must still stop in good order.
    with suppress(OSError):
        click.echo(line)
