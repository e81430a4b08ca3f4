"""Arranging a fork server's memory so that a fork, its writes and its exit cost little.

Each step only saves time, and is left out where Python or the kernel does not offer it.
`docs/performance.md` says what each saves.
"""

import ctypes
import gc
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress
from types import CodeType

_ARENAS, _ARENA_BYTES = 12, 2**20  # about what our imports fill
_BLOCK_BYTES = 512  # the largest that Python keeps in its arenas

# The count that marks an object as immortal (PEP 683), in the versions whose layout is known.
_IMMORTAL_COUNT = {(3, 12): 2**32 - 1, (3, 13): 2**32 - 1, (3, 14): 3 << 30}.get(
    (sys.version_info.major, sys.version_info.minor)
)
_LEAST_IMMORTAL_COUNT = 2**31

_HUGE_PAGE_SETTINGS = "/sys/kernel/mm/transparent_hugepage"
_MADV_COLLAPSE = 25
_ANONYMOUS = re.compile(rb"^(\w+)-(\w+) rw-p \w+ 00:00 0 *(?:\[heap])?$", re.MULTILINE)
# The top byte of a page's entry in /proc/self/pagemap: present, and mapped by no other process.
_OURS_ALONE = 0x81

# An object in each reserved arena, which keeps it mapped. Without any, no other step is taken.
_reserved: list[bytes] = []


def reserve() -> None:
    """Begin to arrange the memory, ahead of all imports, by having Python map arenas side by side.

    Mapped as the imports need them, they would lie between libraries, and fill no huge page.
    """
    size, each = _BLOCK_BYTES - sys.getsizeof(b""), _ARENA_BYTES // _BLOCK_BYTES
    _reserved.extend([bytes(size) for _ in range(_ARENAS * each)][:: each // 2])


def immortalise() -> None:
    """Stop counting references to the objects made since the last `gc.freeze()`.

    Merely to use an object is otherwise to write to it, for which a fork copies its page.
    """
    if not (_reserved and _IMMORTAL_COUNT and _has_usual_layout()):
        return
    waiting, count_at = gc.get_objects(), ctypes.c_uint32.from_address
    while waiting:
        is_mortal = map(_LEAST_IMMORTAL_COUNT.__gt__, map(sys.getrefcount, waiting))
        mortal = list(compress(waiting, is_mortal))
        found = dict(zip(map(id, mortal), mortal, strict=True))
        waiting = gc.get_referents(*found.values())
        for address, each in found.items():
            count_at(address).value = _IMMORTAL_COUNT
            if type(each) is CodeType:  # the collector does not follow these
                waiting += (each.co_consts, each.co_names, each.co_name, each.co_qualname)
            elif type(each) is dict:
                waiting += each


def _has_usual_layout() -> bool:
    """Whether an object begins with its count, as in a 64-bit release build with the GIL."""
    return (sys.implementation.name, sys.byteorder, sys.maxsize) == (
        "cpython",
        "little",
        2**63 - 1,
    ) and not any(map(sysconfig.get_config_var, ("Py_GIL_DISABLED", "Py_DEBUG", "Py_TRACE_REFS")))


def collapse() -> None:
    """Move into huge pages the memory that this process has filled itself.

    A fork and its exit visit every page, and do so in bulk where those are parts of a huge one.
    """
    with suppress(OSError):  # it is not Linux, or has no huge pages
        if not _reserved or b"[never]" in _read(f"{_HUGE_PAGE_SETTINGS}/enabled"):
            return
        size = int(_read(f"{_HUGE_PAGE_SETTINGS}/hpage_pmd_size"))
        madvise = ctypes.CDLL(None).madvise
        for start in list(_filled_ranges(size)):
            if madvise(ctypes.c_size_t(start), ctypes.c_size_t(size), _MADV_COLLAPSE):
                return  # the kernel is older than 6.1, or has none to spare


def _filled_ranges(size: int) -> Iterator[int]:
    """The starts of the aligned ranges that are mostly in use, and not shared with the parent."""
    page = os.sysconf("SC_PAGE_SIZE")
    with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:  # noqa: PTH123
        for low, high in _ANONYMOUS.findall(_read("/proc/self/maps")):
            for start in range(-(-int(low, 16) // size) * size, int(high, 16) - size + 1, size):
                flags = os.pread(pagemap.fileno(), size // page * 8, start // page * 8)[7::8]
                if 4 * flags.count(_OURS_ALONE) >= 3 * len(flags):
                    yield start


def _read(path: str) -> bytes:
    with open(path, "rb") as file:  # noqa: PTH123
        return file.read()
