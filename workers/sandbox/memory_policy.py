"""Pure decisions about memory: which limit holds, what to stop in a shortage, and when to look."""

from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.core.limits import MB
from orchestrator.core.spec.sizes import format_size
from orchestrator.protocol.notices import MemoryWanted
from workers.sandbox.headroom import MACHINE, Room

# In bytes a second: more than one thread can touch.
_FASTEST_GROWTH = 8 * 1024 * MB
SHORTEST_PAUSE = 0.01
LONGEST_PAUSE = 0.25


class Limit(NamedTuple):
    """The most memory that an attempt may hold, and who says so."""

    size: int
    source: str


def limit_for(wanted: MemoryWanted, default: int | None) -> Limit | None:
    """Choose between a task's amount and its worker's. A request can only raise the worker's."""
    if wanted.size and not wanted.is_request:
        return Limit(wanted.size, wanted.source)
    if not default:
        return None
    if wanted.size and wanted.size > default:
        return Limit(wanted.size, wanted.source)
    return Limit(default, "the worker's --task-memory")


def default_reserve(size: int) -> int:
    """How much of a machine or container to keep free."""
    return min(max(size // 16, 64 * MB), 1024 * MB, size // 4)


def choose_victim(sizes: Sequence[int], free: int, reserve: int) -> int | None:
    """Return the index of the job to stop, given what stopping each would free.

    It is the largest, if that alone wins back half of the reserve, or if the jobs together are the
    cause. Otherwise something else has taken the memory, and would take theirs too.
    """
    if free >= reserve or not sizes:
        return None
    largest = max(sizes)
    would_help = largest >= reserve / 2 or free + sum(sizes) >= 2 * reserve
    return sizes.index(largest) if would_help else None


def can_wait(room: Room, reserve: int, growth: int) -> bool:
    """Whether to leave a shortage alone for now, given how much the jobs have grown during it.

    A machine can stay a little short for good, as with a browser or ZFS's cache on it.
    """
    return room.name == MACHINE and room.free >= reserve / 4 and growth < reserve / 16


def pause_for(margin: float) -> float:
    """How long we may look away while this many bytes are left."""
    return min(max(margin / _FASTEST_GROWTH, SHORTEST_PAUSE), LONGEST_PAUSE)


def over_limit(held: int, limit: Limit) -> str:
    used, most = format_size(held), format_size(limit.size)
    amount = f"more than {most}" if used == most else used
    return f"it used {amount} of memory, past the limit of {most} from {limit.source}"


def ran_short(held: int, room: Room) -> str:
    return (
        f"the worker's {room.name} was running out of memory ({format_size(room.free)} of "
        f"{format_size(room.size)} left), and it was the largest there, with {format_size(held)}"
    )
