"""Puts a version of a cluster's bundle in the home folder, where an editor can open it."""

import filecmp
import re
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from orchestrator.bundle.selection import Selection
from orchestrator.bundle.unpack import inspect, unpack
from orchestrator.cli.output import console
from orchestrator.config import home_folder
from orchestrator.core.errors import BadInput
from orchestrator.protocol.replay import Replay

_KEPT_VERSIONS = 20
_ASIDE = ".edited-"


def unpacked(replay: Replay, data: bytes) -> Selection:
    """Return the files of the code, which is as the cluster has it whatever was there before."""
    paths = inspect(data)
    name = re.sub(
        r"[^\w@+-]", "_", f"{replay.bundle[:60]}-v{replay.version}-{replay.code.digest[:8]}"
    )
    folder = home_folder.ensure() / "replays" / name
    if not (root := (folder / replay.code.root).resolve()).is_relative_to(folder.resolve()):
        raise BadInput(f"The root {replay.code.root!r} is not inside the bundle.")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as draft:
        unpack(data, Path(draft))
        for path in paths:
            if (fresh := draft / Path(path)).is_file():
                _put(fresh, folder / path)
    root.mkdir(parents=True, exist_ok=True)
    folder.touch()
    _prune(folder.parent)
    # With what a person has put there, in the place of a file that was left out.
    files = (path for path in folder.resolve().rglob("*") if _ASIDE not in path.name)
    return Selection(root, sorted(filter(Path.is_file, files)), whole_root=True, include=())


def _put(fresh: Path, file: Path) -> None:
    if file.exists():
        if filecmp.cmp(fresh, file, shallow=False):
            return
        aside = file.with_name(f"{file.name}{_ASIDE}{time.strftime('%Y%m%dT%H%M%S')}")
        file.rename(aside)
        console.say(f"A changed file was moved to {aside}. To replay other code, give --dags.")
    file.parent.mkdir(parents=True, exist_ok=True)
    fresh.replace(file)


def _prune(parent: Path) -> None:
    with suppress(FileNotFoundError):  # another command prunes too
        folders = sorted(parent.glob("[!.]*"), key=lambda folder: folder.stat().st_mtime)
        for old in folders[:-_KEPT_VERSIONS]:
            shutil.rmtree(old, ignore_errors=True)
