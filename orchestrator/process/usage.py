"""Reading from the kernel the memory and CPU time that processes use.

Paths are text here: the files are read many times a second.
"""

import os
import re
import resource
import sys
from contextlib import suppress
from typing import NamedTuple

import psutil

from orchestrator.process import tree
from orchestrator.protocol.notices import Usage

NOTHING = Usage(0, 0.0)
_IS_LINUX = sys.platform == "linux"
_MAXRSS_BYTES = 1024 if _IS_LINUX else 1
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
_PF_FORKNOEXEC = 0x40
_KILOBYTES = re.compile(rb"^(\w+):\s+(\d+) kB", re.MULTILINE)


class Reading(NamedTuple):
    """One process at one moment. Sizes are in bytes."""

    pid: int
    parent: int
    cpu_seconds: float  # with that of the children that it has reaped
    held: int  # resident or in swap, without mapped files, which the kernel can drop
    mapped: int = 0  # those files
    shared: int = 0  # the part of `held` that is shared memory
    peak: int = 0  # resident, with mapped files
    is_fork: bool = True  # it has started no program, so it may share pages with its parent


def of_rusage(usage: resource.struct_rusage) -> Usage:
    return Usage(usage.ru_maxrss * _MAXRSS_BYTES, usage.ru_utime + usage.ru_stime)


def own() -> Usage:
    """What this process has used, with the children that it has reaped."""
    ours = resource.getrusage(resource.RUSAGE_SELF)
    theirs = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = ours.ru_utime + ours.ru_stime + theirs.ru_utime + theirs.ru_stime
    return Usage(max(ours.ru_maxrss, theirs.ru_maxrss) * _MAXRSS_BYTES, seconds)


def own_peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _MAXRSS_BYTES


def of_tree(pid: int) -> Usage:
    """What a process and its live descendants have used. The peak is that of the largest."""
    readings = read_tree(pid)
    peak = max((each.peak for each in readings), default=0)
    return Usage(peak, sum(each.cpu_seconds for each in readings))


def larger(one: Usage, other: Usage) -> Usage:
    """Combine two accounts of the same processes, each of which may have missed some."""
    return Usage(
        max(one.peak_memory_bytes, other.peak_memory_bytes), max(one.cpu_seconds, other.cpu_seconds)
    )


def read_tree(pid: int) -> list[Reading]:
    """Read a process and its descendants. Parents come first, so no CPU time counts twice."""
    readings = []
    for each in (pid, *tree.descendants(pid)):
        with suppress(OSError, psutil.Error):  # it has ended
            readings.append(_read_proc(each) if _IS_LINUX else _read_portably(each))
    return readings


def _read_proc(pid: int) -> Reading:
    fields = read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    sizes = read_sizes(f"/proc/{pid}/status")
    shared = sizes.get(b"RssShmem", 0)
    return Reading(
        pid,
        parent=int(fields[1]),
        cpu_seconds=sum(map(int, fields[11:15])) / _TICKS_A_SECOND,
        held=sizes.get(b"RssAnon", sizes.get(b"VmRSS", 0)) + shared + sizes.get(b"VmSwap", 0),
        mapped=sizes.get(b"RssFile", 0),
        shared=shared,
        peak=sizes.get(b"VmHWM", 0),
        is_fork=bool(int(fields[6]) & _PF_FORKNOEXEC),
    )


def _read_portably(pid: int) -> Reading:
    process = psutil.Process(pid)
    with process.oneshot():
        resident = process.memory_info().rss
        return Reading(pid, process.ppid(), sum(process.cpu_times()[:4]), resident, peak=resident)


def share_of(reading: Reading) -> int | None:
    """What a process holds, with each page divided among those that share it.

    None if we may not look. The kernel walks every page for this: some 10 ms for each GB.
    """
    try:
        sizes = read_sizes(f"/proc/{reading.pid}/smaps_rollup")
    except PermissionError:
        return None
    except OSError:
        return 0 if _IS_LINUX and not psutil.pid_exists(reading.pid) else None
    resident = sizes.get(b"Pss", 0) - sizes.get(b"Pss_File", 0)
    return min(reading.held, resident + sizes.get(b"SwapPss", 0))


def read_sizes(path: str) -> dict[bytes, int]:
    """Read the lines of the form `Name: 12 kB`, as bytes."""
    return {name: int(size) * 1024 for name, size in _KILOBYTES.findall(read_file(path))}


def read_file(path: str) -> bytes:
    """Read a small file of the kernel's, which gives all of it at once."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 64 * 1024)
    finally:
        os.close(descriptor)
