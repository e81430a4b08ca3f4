"""Resolving and installing packages with uv, and never Airflow.

A fault of the requirements is BadInput, with uv's words. One of this machine or its network is
Unreachable or OSError, since another worker may do better.
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import uv

from orchestrator.bundle.requirements import Requirements
from orchestrator.config import pip_settings
from orchestrator.core import providers
from orchestrator.core.connections import placeholders
from orchestrator.core.errors import BadInput, Unreachable
from workers.sandbox.sandbox import scrubbed_environment

_with_placeholders = ContextVar("with_placeholders", default=False)
_INSTALL_SECONDS = 1800
_AIRFLOW = [name for name in providers.SERVED_BY_US if not name.startswith(providers.PREFIX)]
# A provider or another package built on Airflow, or a file elsewhere that may name one.
_USES_AIRFLOW = re.compile(r"(?im)airflow[-_.]|^(-r|--requirement)")
_DISK_FAULT = re.compile(
    r"No space left|quota exceeded|File too large|Read-only file system|Too many open files"
    r"|Cannot allocate memory|Input/output error|(Permission denied|Not a directory) \(os error"
)
_NETWORK_FAULT = re.compile(
    r"error sending request|Request failed after|timed out|network timeout|Could not resolve host"
    r"|HTTP status server error|client error \((401|403|407|429)|could not be queried"
    r"|network was disabled|error decoding response body|Could not connect"
)


def install_here(packages: Sequence[str], file: Path | None) -> None:
    """Install packages beside this program, whose own requirements must go on being met."""
    from importlib.metadata import requires

    ours = [line for line in requires("orchestrator") or () if "extra ==" not in line]
    requirements = Requirements.read(file.absolute()) if file else None
    command = ("install", "--compile-bytecode", "--python", sys.executable)
    more = providers.BROUGHT_ALONG if can_bring_along(requirements, packages) else ()
    run_pip(command, requirements, [*packages, *more], constraints=ours)


def can_bring_along(requirements: Requirements | None, packages: Sequence[str] = ()) -> bool:
    """Whether a package counts on what Airflow brings along, and all of that can be had.

    A company's own index may lack some of it, and its own library then still has to install.
    """
    if not built_on_airflow(requirements, packages):
        return False
    try:
        command = ("compile", "--python", sys.executable)
        run_pip(command, requirements, [*packages, *providers.BROUGHT_ALONG])
    except BadInput:
        return False
    return True


def built_on_airflow(requirements: Requirements | None, packages: Sequence[str]) -> set[str]:
    """Find the packages, other than Airflow's own, that depend on it and would be installed.

    It resolves with an empty wheel in Airflow's place, and reads what uv says has asked for that.
    """
    with tempfile.TemporaryDirectory() as folder:
        overrides = [f"{name} @ {_empty_wheel(name, Path(folder))}" for name in _AIRFLOW]
        command = ("compile", "--no-header", "--annotation-style=line", "--python", sys.executable)
        others = [name for name in providers.SERVED_BY_US if name not in _AIRFLOW]
        try:
            resolved = run_pip(
                command, requirements, packages, overrides=overrides, excludes=others
            )
        except BadInput:  # installing will say what is wrong
            return set()
    lines = re.findall(r"(?m)^(\S+) @ .*# via (.*)", resolved)
    askers = (asker for name, via in lines if name in _AIRFLOW for asker in via.split(", "))
    return {asker for asker in askers if not asker.startswith(("-", "apache-airflow"))}


def _empty_wheel(name: str, folder: Path) -> str:
    stem = f"{name.replace('-', '_')}-0"
    with zipfile.ZipFile(wheel := folder / f"{stem}-py3-none-any.whl", "w") as files:
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 0\n"
        files.writestr(f"{stem}.dist-info/METADATA", metadata)
    return wheel.as_uri()


def run_pip(
    command: Sequence[str],
    requirements: Requirements | None,
    packages: Sequence[str] = (),
    **lists: Sequence[str],
) -> str:
    """Run `uv pip COMMAND`. Each of `lists` is the lines of a file that an option of uv takes."""
    text = "\n".join(requirements.wanted) if requirements else ""
    wanted = [*packages, *providers.of_extras(text)]
    if wanted or _USES_AIRFLOW.search(text):
        wanted += providers.TAKEN_FOR_GRANTED
    settings = pip_settings.for_uv(_environment(), text)
    with tempfile.TemporaryDirectory() as folder:
        options = list(settings.options)
        for name, lines in {"excludes": providers.SERVED_BY_US, **lists}.items():
            Path(folder, name).write_text("\n".join(lines))
            options += [f"--{name}", str(Path(folder, name))]
        (more := Path(folder, "more.txt")).write_text("\n".join(wanted))
        for file in [*([requirements.file.name] if requirements else ()), str(more)]:
            options += ["-r", file] if command[0] == "install" else [file]
        place = requirements.file.parent if requirements else None
        try:
            return _run(["pip", *command, *options], settings.environment, place)
        except BadInput:
            if settings.second_try is None or command[0] != "install":
                raise
            return _run(["pip", *command, *options], settings.second_try, place)


@contextmanager
def with_placeholders() -> Iterator[None]:
    """Keep the worker's Variables and connections from the builds that this thread starts.

    Other secrets stay, since an index may ask for any of them.
    """
    token = _with_placeholders.set(True)
    try:
        yield
    finally:
        _with_placeholders.reset(token)


def _environment() -> dict[str, str]:
    found = scrubbed_environment()
    of_airflow = {name: text for name, text in found.items() if name.startswith("AIRFLOW_")}
    changes = placeholders.for_environment(of_airflow) if _with_placeholders.get() else {}
    return {name: text for name, text in (found | changes).items() if text is not None}


def make_environment(place: Path) -> None:
    arguments = ["venv", "--no-project", "--python", sys.executable, str(place)]
    try:
        _run(arguments, scrubbed_environment(), place.parent)
    except BadInput as error:  # no requirement has had a say yet
        raise OSError(str(error)) from None


def _run(arguments: Sequence[str], environment: dict[str, str], folder: Path | None) -> str:
    try:
        done = subprocess.run(
            [uv.find_uv_bin(), "--no-progress", "--color", "never", *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_INSTALL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise BadInput(f"Installing took more than {_INSTALL_SECONDS // 60} minutes.") from None
    if not done.returncode:
        return done.stdout
    said = pip_settings.without_credentials(done.stderr[_start_of_error(done.stderr) :]).strip()
    said = said or f"uv ended with code {done.returncode}"
    message, unwrapped = f"The requirements could not be installed: {said[-1500:]}", said.split()
    if done.returncode < 0 or _DISK_FAULT.search(" ".join(unwrapped)):
        raise OSError(message)
    raise (Unreachable if _NETWORK_FAULT.search(" ".join(unwrapped)) else BadInput)(message)


def _start_of_error(output: str) -> int:
    found = re.search(r"(?m)^\s*(error:|\u00d7)", output)
    return found.start() if found else 0
