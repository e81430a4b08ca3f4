"""The package `airflow-stubs` in this Python's environment (PEP 561), which no import can name."""

import json
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from orchestrator.core import providers
from orchestrator.core.errors import BadInput

_WRITER = "orchestrator.airflow_compat.typed.airflow_stubs"  # on the user's side, so not imported
_MARK = "written-by-orchestrator.json"


def folder() -> Path:
    return Path(sysconfig.get_path("purelib"), "airflow-stubs")


def write(version: int | None) -> int:
    """Write the stubs, in place of any earlier ones. Returns how many providers they cover."""
    _refuse_beside_airflow()
    _refuse_anothers()
    try:
        scratch = tempfile.TemporaryDirectory(prefix=".airflow-stubs-", dir=folder().parent)
    except OSError as error:
        raise BadInput(
            f"Cannot write to {folder().parent}: {error.strerror}. "
            "Install orchestrator in a virtual environment of your own, and run this there."
        ) from None
    with scratch:
        _fill(new := Path(scratch.name, "new"), version)
        remove()
        new.rename(folder())
    return len(metadata.entry_points(group=providers.ENTRY_POINTS))


def renew() -> None:
    """Write the stubs again as they were asked for, if there are any."""
    if (mark := folder() / _MARK).exists() and not _real_airflow():
        write(json.loads(mark.read_text())["airflow"])


def remove() -> bool:
    """Delete the stubs. Returns False if there are none."""
    _refuse_anothers()
    if existed := folder().exists():
        shutil.rmtree(folder())
    return existed


def _real_airflow() -> Path | None:
    packages = (Path(entry, "airflow") for entry in sys.path if entry.endswith("-packages"))
    return next((each for each in packages if (each / "models").is_dir()), None)


def _refuse_beside_airflow() -> None:
    if airflow := _real_airflow():
        undo = " Delete the earlier stubs with --remove." if (folder() / _MARK).exists() else ""
        raise BadInput(
            f"Airflow itself is installed, in {airflow}. Its types serve already, and stubs would "
            f"hide them.{undo}"
        )


def _refuse_anothers() -> None:
    if folder().exists() and not (folder() / _MARK).exists():
        raise BadInput(f"{folder()} was not written by orchestrator. Uninstall it first.")


def _fill(top: Path, version: int | None) -> None:
    command = [sys.executable, "-P", "-m", _WRITER, *(["3"] if version == 3 else [])]
    texts = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    for name, text in texts.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text, encoding="utf-8")
    # Providers have no py.typed of their own, so mypy reads them only as a part of this package.
    for source, name in _provider_files():
        if not (link := top / name).exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source)
    (top / "py.typed").write_text("partial\n")
    (top / _MARK).write_text(json.dumps({"airflow": version}))


def _provider_files() -> Iterator[tuple[Path, Path]]:
    """The source files of the installed providers, each with its path inside `airflow`."""
    for entry in sys.path:
        airflow = Path(entry, "airflow").absolute()
        for file in airflow.glob("providers/*/**/*.py*"):
            name = file.relative_to(airflow)
            if file.suffix in (".py", ".pyi") and name.parts[1] != "standard":
                yield file, name
