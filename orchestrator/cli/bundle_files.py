"""Chooses a bundle's files in the same way for `submit`, `check` and `run`."""

import os
from collections.abc import Sequence
from pathlib import Path

from orchestrator.bundle.selection import Reason, Selection, select
from orchestrator.cli import options
from orchestrator.cli.output import console
from orchestrator.core.errors import BadInput

_NAMED_FILES = 12


def choose(path: Path, root: Path | None, include: Sequence[str] = ()) -> tuple[Selection, str]:
    """Return the files for the command's arguments, and the target relative to their root."""
    whole_root = root is not None or path.is_dir()
    root, target = options.root_and_target(path, root)
    selection = select(root, target, whole_root=whole_root, include=include)
    return selection, target.relative_to(root).as_posix()


def say_left_out(selection: Selection) -> list[str]:
    """Tell the user which files were left out and why, and return all of them."""
    left_out = selection.left_out()
    for reason, paths in left_out.items():
        console.say(f"Left out, {reason}: {console.first_of(paths, _NAMED_FILES)}")
    if left_out.keys() - {Reason.NEVER}:
        console.say("Add what tasks need with --include PATTERN.")
    return sorted(path for paths in left_out.values() for path in paths)


def relative_reads_error(record: Path) -> BadInput | None:
    """Return an error about the reads from the current folder since the last call, if any.

    The runtime's `relative_reads.py` notes them in the file `record`.
    """
    paths = sorted(set(os.fsdecode(record.read_bytes()).split("\0")[:-1]))
    record.write_bytes(b"")
    if not paths:
        return None
    return BadInput(
        f"It reads {console.first_of(paths, _NAMED_FILES)} from the current folder, which a worker "
        "does not have. Start the path from Path(__file__).parent."
    )
