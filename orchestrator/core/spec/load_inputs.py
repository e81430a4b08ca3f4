"""The ways in which a load can depend on what is on a disk."""

from enum import StrEnum
from typing import NamedTuple


class Look(StrEnum):
    """What a load has asked about a path."""

    CONTENT = "content"  # whether it is there, and what it holds if it is a file
    NAMES = "names"  # in a folder
    ENTRIES = "entries"  # of a folder, with their kinds and sizes
    TREE = "tree"  # the names below a folder, at any depth
    DATA = "data"  # every file below a folder that is no Python source
    MODULE = "module"  # whatever an import would find under that path, which has no suffix
    CLOCK = "clock"  # the time, which code below a folder has asked for


class Input(NamedTuple):
    """One thing that a load has looked at, whether or not it was there."""

    look: Look
    path: str
