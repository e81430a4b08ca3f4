"""How much memory is left on this machine, and in each cgroup that the worker is inside."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from orchestrator.process.usage import read_file, read_sizes

MACHINE = "machine"
_UNLIMITED = 2**62  # version 1 writes a number above this for none


class Room(NamedTuple):
    """One bound on the worker's memory, in bytes."""

    name: str
    size: int
    free: int  # with the caches that the kernel can drop, and the swap that it can use


class Headroom:
    """Reads the bounds afresh each time, as a container can be resized while it runs."""

    def __init__(self, proc: Path = Path("/proc")) -> None:
        self._proc = proc
        self._cgroups: list[Path] | None = None

    def rooms(self) -> list[Room]:
        if sys.platform != "linux":
            memory = psutil.virtual_memory()
            return [Room(MACHINE, memory.total, memory.available)]
        if self._cgroups is None:
            self._cgroups = list(_memory_cgroups(self._proc))
        machine = read_sizes(f"{self._proc}/meminfo")
        swap = machine.get(b"SwapFree", 0)
        if swap:
            swap = max(0, min([swap, *map(_swap_left, self._cgroups)]))
        rooms = [Room(MACHINE, machine[b"MemTotal"], machine[b"MemAvailable"] + swap)]
        for folder in self._cgroups:
            with suppress(OSError, ValueError):  # the controller is off at this level
                if room := _room_of(folder, is_top=folder is self._cgroups[-1]):
                    rooms.append(room._replace(free=room.free + swap))
        return rooms


def _memory_cgroups(proc: Path) -> Iterator[Path]:
    """Yield the folder of our cgroup, and then those of its ancestors as far as they show."""
    try:
        memberships = (proc / "self/cgroup").read_text(errors="replace").splitlines()
        mounts = (proc / "self/mountinfo").read_text(errors="replace").splitlines()
    except OSError:
        return
    paths = {
        controller: Path(path)
        for _, controllers, path in (line.split(":", 2) for line in memberships)
        for controller in controllers.split(",")
    }
    is_version_1 = "memory" in paths
    if (ours := paths.get("memory" if is_version_1 else "")) is None:
        return
    for line in mounts:
        place, _, source = line.partition(" - ")
        kind, options = source.split()[0], source.split()[-1].split(",")
        root, mounted_at = place.split()[3:5]
        fits = kind == "cgroup" and "memory" in options if is_version_1 else kind == "cgroup2"
        if fits and ours.is_relative_to(root):
            below = ours.relative_to(root)
            yield from (mounted_at / step for step in (below, *below.parents))
            return


def _room_of(folder: Path, *, is_top: bool) -> Room | None:
    if (limit := _number(folder, "memory.max")) is not None:
        if limit >= _UNLIMITED:
            return None
        used, stat = _number(folder, "memory.current") or 0, _stat(folder)
        caches = stat[b"active_file"] + stat[b"inactive_file"] + stat.get(b"slab_reclaimable", 0)
    else:
        if (limit := _number(folder, "memory.limit_in_bytes")) is None:
            return None
        if is_top:  # which also knows the limits of the ancestors that we cannot see
            limit = min(limit, _stat(folder).get(b"hierarchical_memory_limit", limit))
        if limit >= _UNLIMITED:
            return None
        used, stat = _number(folder, "memory.usage_in_bytes") or 0, _stat(folder)
        # Version 1 does not say how much of the kernel's memory is cache. Most of it is.
        kernel = _number(folder, "memory.kmem.usage_in_bytes") or 0
        caches = stat[b"total_active_file"] + stat[b"total_inactive_file"] + kernel
    return Room("container", limit, max(0, limit - max(0, used - caches)))


def _swap_left(folder: Path) -> int:
    if (limit := _number(folder, "memory.swap.max")) is not None:
        return limit - (_number(folder, "memory.swap.current") or 0)
    names = ("memsw.limit", "memsw.usage", "limit", "usage")
    both, both_used, memory, used = (_number(folder, f"memory.{n}_in_bytes") or 0 for n in names)
    return (both - both_used) - (memory - used) if 0 < both < _UNLIMITED else _UNLIMITED


def _number(folder: Path, name: str) -> int | None:
    try:
        text = read_file(f"{folder}/{name}").strip()
    except OSError:
        return None
    return _UNLIMITED if text == b"max" else int(text)


def _stat(folder: Path) -> dict[bytes, int]:
    words = read_file(f"{folder}/memory.stat").split()
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))
