"""Airflow's helpers for files, the machine's name and other programs."""

import io
import os
import shlex
import socket
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.logs import task_log
from orchestrator.bundle import zipped

__all__ = ["TemporaryDirectory"]


def mkdirs(path: str, mode: int) -> None:
    Path(path).mkdir(mode, parents=True, exist_ok=True)


def correct_maybe_zipped(fileloc: Any) -> Any:
    return (fileloc and zipped.archive_of(fileloc)) or fileloc


def open_maybe_zipped(fileloc: str, mode: str = "r") -> IO[Any]:
    if zipped.archive_of(fileloc):
        return io.TextIOWrapper(io.BytesIO(zipped.read_bytes(fileloc)))
    return Path(fileloc).open(mode)


def getfqdn(name: str = "") -> str:
    return socket.getfqdn(name)


def get_hostname() -> Any:
    return (conf.getimport("core", "hostname_callable") or getfqdn)()


def get_host_ip_address() -> str:
    return socket.gethostbyname(getfqdn())


def execute_in_subprocess(
    cmd: Sequence[str], cwd: str | None = None, env: Mapping[str, str] | None = None
) -> None:
    execute_in_subprocess_with_kwargs(cmd, cwd=cwd, env=env)


def execute_in_subprocess_with_kwargs(cmd: Sequence[str], **options: Any) -> None:
    """Run a program, with its output in the log. Raises CalledProcessError if it fails."""
    task_log.info("Running %s", shlex.join(map(os.fspath, cmd)))
    with subprocess.Popen(
        cmd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
    ) as child:
        for line in child.stdout or ():
            task_log.info("%s", line.decode(errors="replace").rstrip())
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, cmd)
